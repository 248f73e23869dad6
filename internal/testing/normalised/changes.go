package normalised

import "fmt"

// change is one kind of transaction.
type change struct {
	name string
	// weight is how often it comes in one round of its list.
	weight int
	make   func(*writer)
}

// narrow changes each affect a few videos. More of them add rows than remove rows, and they add only while
// they can find a free key, so the tables stay nearly full.
var narrow = []change{
	{"publish a video", 8, (*writer).publish},
	{"delete a video", 1, func(w *writer) { w.exec("DELETE FROM video WHERE id = ?", w.video()) }},
	{"replace a video", 1, (*writer).replace},
	{"edit a video", 4, (*writer).edit},
	{"count a view", 1, func(w *writer) { w.set("views", w.Uint32()) }},
	{"withdraw or restore a video", 1, func(w *writer) { w.set("status", []string{"draft", "published", "published"}[w.IntN(3)]) }},
	{"soft-delete or restore a video", 1, func(w *writer) { w.set("deleted_at", w.sometimes(3, w.instant())) }},
	{"move a video's key", 1, func(w *writer) { w.set("id", w.free(videoKey)) }},
	{"move a video's id", 1, func(w *writer) { w.set("public_id", fmt.Sprint(w.free(publicID))) }},
	{"swap two videos' ids", 1, (*writer).swapIDs},
	{"give a video to another author", 2, func(w *writer) { w.set("author_id", w.parent(authorKey)) }},
	{"put a video in another show", 1, func(w *writer) { w.set("show_id", w.parent(showKey)) }},

	{"tag a video", 4, (*writer).tag},
	{"untag a video", 2, func(w *writer) { w.exec("DELETE FROM video_tag WHERE video_id = ? ORDER BY tag_id LIMIT 1", w.video()) }},
	{"change a video's tag", 1, func(w *writer) {
		w.exec("UPDATE video_tag SET tag_id = ? WHERE video_id = ? ORDER BY tag_id LIMIT 1", w.parent(tagKey), w.video())
	}},
	{"move a tag to another video", 1, func(w *writer) {
		w.exec("UPDATE video_tag SET video_id = ? WHERE video_id = ? ORDER BY tag_id LIMIT 1", w.video(), w.video())
	}},
	{"add a region", 2, func(w *writer) { w.insert("video_region", []any{w.video(), w.region()}) }},
	{"remove the regions", 1, func(w *writer) { w.exec("DELETE FROM video_region WHERE video_id = ?", w.video()) }},
	{"move the regions to another video", 1, func(w *writer) {
		w.exec("UPDATE video_region SET video_id = ? WHERE video_id = ?", w.video(), w.video())
	}},

	{"add a tag", 1, func(w *writer) { w.insert("tag", []any{w.free(tagKey), w.text()}) }},
	{"rename a tag", 1, func(w *writer) { w.exec("UPDATE tag SET name = ? WHERE id = ?", w.text(), w.used(tagKey)) }},
	{"move a tag's key", 1, func(w *writer) { w.move(tagKey) }},

	{"add an author", 2, func(w *writer) { w.insert("author (id, name)", []any{w.free(authorKey), w.text()}) }},
	{"rename an author", 1, func(w *writer) { w.exec("UPDATE author SET name = ? WHERE id = ?", w.text(), w.used(authorKey)) }},
	{"ban an author", 1, func(w *writer) { w.exec("UPDATE author SET banned = TRUE WHERE id = ?", w.used(authorKey)) }},
	{"lift a ban", 1, func(w *writer) {
		w.exec("UPDATE author SET banned = FALSE WHERE id = ?", w.read("SELECT id FROM author WHERE banned AND id BETWEEN ? AND ? ORDER BY id LIMIT 1", w.IntN(w.size.bound(authorKey)), prolific-1))
	}},
	{"move an author's key", 1, func(w *writer) { w.move(authorKey) }},
	{"delete an author", 1, func(w *writer) { w.exec("DELETE FROM author WHERE id = ?", w.used(authorKey)) }},

	{"add a show", 2, func(w *writer) { w.insert("`show`", []any{w.free(showKey), w.text()}) }},
	{"rename a show", 1, func(w *writer) { w.exec("UPDATE `show` SET title = ? WHERE id = ?", w.text(), w.used(showKey)) }},
	{"move a show's key", 1, func(w *writer) { w.move(showKey) }},

	{"change several tables", 2, (*writer).several},
	{"roll back", 1, func(w *writer) {
		w.several()
		w.rollBack = true
	}},
	{"roll back to a savepoint", 1, func(w *writer) {
		w.edit()
		w.exec("SAVEPOINT halfway")
		w.several()
		w.exec("ROLLBACK TO halfway")
		w.tag()
	}},
}

// ToggleBan is a statement that bans the author with many videos, or lifts that ban.
var ToggleBan = fmt.Sprint("UPDATE author SET banned = NOT banned WHERE id = ", prolific)

// wide changes each affect most of the prolific author's videos, which the narrow changes go on changing meanwhile.
var wide = []change{
	{"ban the prolific author, or lift the ban", 2, func(w *writer) { w.exec(ToggleBan) }},
	{"rename the popular tag", 1, func(w *writer) { w.exec("UPDATE tag SET name = ? WHERE id = ?", w.text(), prolific) }},
	{"change thousands of rows", 1, func(w *writer) {
		w.exec("UPDATE video SET duration_ms = ? + id WHERE author_id = ? AND id % 4 <> ?", w.IntN(600_000), prolific, w.IntN(4))
		w.exec("INSERT IGNORE INTO video_region SELECT id, ? FROM video WHERE author_id = ? AND id % 4 = ?", w.region(), prolific, w.IntN(4))
	}},
	{"delete the prolific author, who then returns", 1, func(w *writer) {
		w.exec("DELETE FROM author WHERE id = ?", prolific)
		w.insert("author (id, name)", []any{prolific, w.text()})
		w.fillProlific()
	}},
}

// deleteShow sets its videos' show_id to NULL. Under a query, that could also turn rows into videos that Freshet has never seen.
var deleteShow = change{"delete a show", 1, func(w *writer) { w.exec("DELETE FROM `show` WHERE id = ?", w.used(showKey)) }}

// deleteTag removes rows of video_tag by cascade, and nothing is left to say which videos they belonged to.
var deleteTag = change{"delete a tag", 1, func(w *writer) {
	w.exec("DELETE FROM tag WHERE id = ?", w.read("SELECT tag_id FROM video_tag WHERE tag_id BETWEEN ? AND ? ORDER BY tag_id LIMIT 1", w.IntN(w.size.bound(tagKey)), prolific-1))
}}

func (w *writer) set(column string, value any) {
	w.exec("UPDATE video SET "+column+" = ? WHERE id = ?", value, w.video())
}

func (w *writer) move(c column) {
	w.exec("UPDATE "+c.table+" SET id = ? WHERE id = ?", w.free(c), w.used(c))
}

func (w *writer) tag() { w.insert("video_tag", []any{w.video(), w.parent(tagKey)}) }

func (w *writer) edit() {
	switch w.IntN(6) {
	case 0:
		w.set("age_rating", w.sometimes(2, w.IntN(19)))
	case 1:
		w.set("opens_at", w.sometimes(2, w.instant()))
	case 2:
		w.set("closes_at", w.sometimes(2, w.instant()))
	case 3:
		w.exec("UPDATE video SET season = ?, episode = ?, published_at = ? WHERE id = ?", w.IntN(5), 1+w.IntN(20), w.instant(), w.video())
	default:
		w.set("title", w.text())
	}
}

func (w *writer) publish() { w.publishAs(fmt.Sprint(w.free(publicID))) }

func (w *writer) publishAs(id string) {
	var b batch
	w.addVideo(&b, w.free(videoKey), id, w.used(authorKey), w.used(showKey), w.used(tagKey), w.used(tagKey), w.used(tagKey))
	w.insertVideos(b)
}

// replace deletes a video, and gives its id to a new row with another key.
func (w *writer) replace() {
	key := w.video()
	id := w.idOf(key)
	w.exec("DELETE FROM video WHERE id = ?", key)
	w.publishAs(id)
}

func (w *writer) swapIDs() {
	const give = "UPDATE video SET public_id = ? WHERE id = ?"
	a, b := w.video(), w.video()
	idOfA, idOfB := w.idOf(a), w.idOf(b)
	w.exec(give, fmt.Sprint("swapping ", a), a)
	w.exec(give, idOfA, b)
	w.exec(give, idOfB, a)
}

// several makes changes that depend on each other: the rows that lead from the first to its videos are gone by the last.
func (w *writer) several() {
	tag, author := w.used(tagKey), w.used(authorKey)
	w.exec("UPDATE tag SET name = ? WHERE id = ?", w.text(), tag)
	w.exec("UPDATE IGNORE video_tag SET tag_id = ? WHERE tag_id = ? ORDER BY video_id LIMIT 2", w.used(tagKey), tag)
	w.exec("UPDATE author SET name = ? WHERE id = ?", w.text(), author)
	w.exec("UPDATE video SET author_id = ? WHERE author_id = ? ORDER BY id LIMIT 2", w.used(authorKey), author)
	w.edit()
}
