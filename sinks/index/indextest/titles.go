package indextest

import (
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index"
)

var titles = map[string]string{
	"en":    "The Night-Market: don't miss it (part 2), v1.5 foo_bar example.com #vlog Lego™",
	"en2":   "Markets AND nights",
	"fr":    "Café à l'ÉTÉ",
	"ru":    "Ночной РЫНОК",
	"zh":    "台北夜市美食vlog，第3集",
	"zh2":   "城市之夜",
	"ja":    "東京のラーメンとすしカフェ",
	"ko":    "서울 야시장 먹방",
	"th":    "ตลาดกลางคืน อร่อย",
	"hi":    "रात का बाज़ार",
	"ar":    "السوق الليلي",
	"emoji": "yum🍜🍜 ❤️ 👍🏽 🇯🇵",
}

// inEveryFormat has the videos that a text finds among titles, whichever way they were analysed.
var inEveryFormat = map[string]string{
	"market NIGHT": "en", "the": "en", "night train": "", "mark": "", "markets": "en2", "and": "en2", "lego": "en",
	"don't": "en", "don": "", "2": "en", "v1.5": "en", "5": "", "foo_bar": "en", "foo": "", "example": "", "vlog": "en zh",
	"café": "fr", "l'été": "fr", "рынок": "ru",
	"夜": "zh zh2", "美食": "zh", "台北 vlog": "zh", "第3集": "zh", "北京": "",
	"ラーメン": "ja", "すし": "ja", "し": "ja", "東京 カフェ": "ja", "東京カフェ": "ja", "야시장": "ko",
	"อร่อย": "th", "बाज़ार": "hi", "रत": "", "السوق": "ar",
	"🍜": "emoji", "yum": "emoji", "❤️": "emoji", "👍🏽": "emoji", "🇯🇵": "emoji", "yum 🍕": "",
	// Nothing is query syntax.
	"mark*": "", "*": "", "!!!": "", `"night" +(market`: "en", "-night": "en", "title:night": "", "night OR train": "",
	strings.Repeat("z ", index.MaxTextBytes/2): "",
}

// expectTitles writes a video for each title, which must find itself, and then checks what each text finds.
func (f *Fixture) expectTitles(t index.Target, titles map[string]string, found ...map[string]string) {
	f.Helper()
	var writes []index.Write
	for id, title := range titles {
		writes = append(writes, Document(video.Video{ID: id, AuthorID: id, Title: title}, 1))
	}
	f.Put(t, writes...)
	for id, title := range titles {
		if len(title) <= index.MaxTextBytes {
			f.Expect(index.Query{Text: title, Authors: []string{id}}, id)
		}
	}
	for _, texts := range found {
		for text, want := range texts {
			f.Expect(index.Query{Text: text}, strings.Fields(want)...)
		}
	}
}

func words(f *Fixture) {
	f.expectTitles(f.Install(), titles, inEveryFormat, map[string]string{
		"cafe": "fr", "ete": "fr", "dont": "en", "夜市": "zh", "ラー": "ja", "시장": "ko", "ตลาด": "th", "❤": "emoji",
	})
}

func scripts(f *Fixture) {
	f.expectTitles(f.Install(), map[string]string{
		"leon": "Café de Léon", "ocean": "Ocean’s Eleven", "typed": "Schindler´s List", "vi": "Phở Đà Nẵng", "de": "Große Straße", "pl": "Łódź Tromsø",
		"tr": "İSTANBUL ışık", "el": "Οδύσσειας", "ru": "Ёлки мой", "ar": "أَحْمَد", "wide": "ＦＵＬＬ　２０２６ ｶﾞﾝﾀﾞﾑ",
		"ramen": "東京ラーメンランキング", "cat": "고양이를 키우는 법", "bts": "BTS방탄소년단", "soup": "สูตรต้มยำกุ้ง",
		"beijing": "北京旅行", "kyoto": "京都北部旅行", "comma": "台北，京都", "rare": "𠮷野家",
		"long": strings.Repeat("é", video.MaxTitleBytes/2), "ligatures": strings.Repeat("ﷺ", video.MaxTitleBytes/3),
	}, map[string]string{
		"leon": "leon", "LÉON cafe\u0301": "leon", "ocean's": "ocean", "oceans": "ocean", "ocean": "ocean", "ocean`s": "ocean", "s eleven": "",
		"schindler's": "typed", "schindler": "typed", "pho da nang": "vi", "GROSSE strasse": "de", "lodz tromso": "pl",
		"istanbul isik": "tr", "ΟΔΥΣΣΕΙΑΣ": "el", "елки": "ru", "мои": "", "احمد": "ar", "full 2026": "wide", "ガンダム": "wide", "カンタム": "",
		"ラーメン": "ramen", "ﾗｰﾒﾝ": "ramen", "ランキング 東京": "ramen", "メンマ": "",
		"고양이": "cat", "\u1100\u1169\u110b\u1163\u11bc": "cat", "법": "cat", "양고": "", "bts": "bts", "방탄": "bts",
		"ต้มยำ": "soup", "กุ้ง": "soup", "ก": "soup", "ตมยำ": "",
		"北京": "beijing", "北": "beijing comma kyoto", "京都": "comma kyoto", "旅行 北京": "beijing", "𠮷野": "rare",
		strings.Repeat("é", index.MaxTextBytes/2): "long",
	})
}

func relevance(f *Fixture) {
	ids, writes := []string{"z", "b", "c", "y", "a", "x"}, []index.Write(nil)
	for i, title := range []string{
		"Night market", "Market at night", "Night market tour", "Night market 台北", "A night at the market", "Night night night market market market",
	} {
		writes = append(writes, Document(video.Video{ID: ids[i], AuthorID: ids[i], Title: title, PublishedAt: day(i + 1)}, 1))
	}
	f.Put(f.Install(), slices.Concat(writes, []index.Write{plain("untitled", 1), Document(video.Video{ID: "0", AuthorID: "a", Title: "Night"}, 1)})...)
	q := index.Query{Text: "night market", Sort: index.Relevance}
	f.Expect(q, ids...)
	for q.Limit = 1; q.Limit <= 4; q.Limit++ {
		f.expectPages(q, ids)
	}
	f.expectError(index.Query{Sort: index.Relevance}, "needs q")
}
