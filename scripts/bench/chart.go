package main

import (
	"cmp"
	"fmt"
	"html"
)

var peerTitles = map[string]string{
	"flink-local": "Flink, no shuffle", "flink-keyed": "Flink DataStream", "flink-sql": "Flink SQL", "streams": "Kafka Streams",
	"debezium": "Debezium", "fetcher": "Fetch and LZ4 alone", "flink-redis": "Flink, Redis sink",
	"hincrby": "HINCRBY pipeline", "loader": "Bare bulk loader",
}

// chartStyle gives the chart a background of its own, since a page's theme need not be the system's.
const chartStyle = `<style>
text{font:13px system-ui,sans-serif;fill:#1f2328}.page{fill:#fff}.note{fill:#59636e}.ours{fill:#0969da}.theirs{fill:#8c959f}.strong{font-weight:600}
@media(prefers-color-scheme:dark){text{fill:#f0f6fc}.page{fill:#0d1117}.note{fill:#9198a1}.ours{fill:#4493f8}.theirs{fill:#656c76}}
</style>
`

// chart draws each target as a pair of bars on a scale of their own, or returns nil if there is none to draw.
func chart(results []*result) []byte {
	const width, rowHeight, barsAt, longest = 800, 52, 350, 310
	var rows []byte
	y := 44
	for _, t := range targets {
		r := find(results, t.name)
		if r == nil || r.Ratio == 0 {
			continue
		}
		better := map[bool]string{true: "less", false: "more"}[t.lessIsBetter]
		rows = fmt.Appendf(rows, `<text class="strong" x="16" y="%d">%s</text><text class="note" x="16" y="%d">%s, %s is better</text>`+"\n",
			y+13, t.title, y+32, t.unit, better)
		for i, bar := range []struct {
			class, title string
			value        float64
		}{{"ours", "Freshet", r.Freshet}, {"theirs", cmp.Or(peerTitles[r.BestPeer], r.BestPeer), r.Peer}} {
			top, length := y+19*i, max(1, longest*bar.value/max(r.Freshet, r.Peer))
			rows = fmt.Appendf(rows, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsAt-8, top+13, html.EscapeString(bar.title))
			rows = fmt.Appendf(rows, `<rect class="%s" x="%d" y="%d" width="%.1f" height="16" rx="2"/>`, bar.class, barsAt, top, length)
			rows = fmt.Appendf(rows, `<text x="%.1f" y="%d">%s</text>`+"\n", barsAt+length+6, top+13, short(bar.value))
		}
		rows = fmt.Appendf(rows, `<text class="strong" x="%d" y="%d" text-anchor="end">%s×</text>`+"\n", width-16, y+22, short(r.Ratio))
		y += rowHeight
	}
	if rows == nil {
		return nil
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Freshet beside the best peer for each job</title>
%s<rect class="page" width="100%%" height="100%%" rx="6"/>
<text class="note" x="16" y="24">Freshet beside the best peer, as medians. Above 1×, Freshet is ahead.</text>
%s</svg>
`, width, y, chartStyle, rows)
}
