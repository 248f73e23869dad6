package dates

import (
	"regexp"
	"strings"
	"time"
)

// respellings turn the forms of other programs into ones that Parse reads. Several may apply to one text, in order.
var respellings = []struct {
	pattern *regexp.Regexp
	plain   string
}{
	// JavaScript and Java name the zone after its offset.
	{regexp.MustCompile(`([+-]\d\d:?\d\d|Z) ?(?:\([^()]+\)|\[[^\[\]]+\])$`), "$1"},
	// C, date(1), Java and Twitter put the year last.
	{regexp.MustCompile(`^(.*[A-Za-z]{3} +\d{1,2}) (\d{1,2}:\d\d:\d\d.*) (\d{4})$`), "$1 $3 $2"},
	// ISO 8601's basic format, and MySQL's times as numbers.
	{regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)[T_ ]?(\d\d)(\d\d)(\d\d)((?:[.Z+-].*)?)$`), "$1-$2-$3 $4:$5:$6$7"},
	// Oracle and DB2.
	{regexp.MustCompile(`^(\w+-\w+-\d+)[ -](\d\d)\.(\d\d)\.(\d\d)`), "$1 $2:$3:$4"},
	{regexp.MustCompile(`^(\d{4})년 ?(\d{1,2})월 ?(\d{1,2})일`), "$1-$2-$3"},
	{regexp.MustCompile(`(?:上午|午前|오전) ?(\d{1,2}:[\d:]+)$`), " $1 am"},
	{regexp.MustCompile(`(?:下午|午後|오후) ?(\d{1,2}:[\d:]+)$`), " $1 pm"},
}

var namedZone = regexp.MustCompile(`^(.+?)[ \[]([A-Z][A-Za-z]+(?:/[A-Z][\w+-]+){1,2})\]?$`)

// ParseExported is Parse with the further forms that catalogues' exports have. They are kept out of Parse because
// the fingerprints of imported events, and batches of events that are counted again, depend on what that refuses.
func (p *Parser) ParseExported(text string) (time.Time, error) {
	t, err := p.Parse(text)
	if err == nil {
		return t, nil
	}
	plain, parser := text, *p
	for _, r := range respellings {
		plain = r.pattern.ReplaceAllString(plain, r.plain)
	}
	if m := namedZone.FindStringSubmatch(plain); m != nil {
		if zone, err := time.LoadLocation(m[2]); err == nil {
			plain, parser.zone = m[1], zone
		}
	}
	if plain == text {
		return t, err
	}
	return parser.Parse(strings.TrimSpace(plain))
}
