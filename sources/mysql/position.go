package mysql

import (
	"cmp"
	"fmt"
	"maps"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"

	"freshet/sources/mysql/joins"
)

// maxOffset is the last offset in a file at which the protocol lets a reader start.
const maxOffset = math.MaxUint32

// Position is a point between two transactions of the binlog, with all that is needed to resume there.
type Position struct {
	Flavor string `json:"flavor"`
	// GTIDs lists the transactions before this position, if ByGTID is set. It stays valid after a failover.
	ByGTID bool   `json:"by_gtid"`
	GTIDs  string `json:"gtids,omitempty"`
	// File and Offset are valid only on the Server with this UUID or id.
	Server string `json:"server"`
	File   string `json:"file"`
	Offset uint64 `json:"offset"`

	// Reloads counts the changes before this position that logged no rows, such as a TRUNCATE.
	// After each, the tables must be read again. Cause describes the latest.
	Reloads int64  `json:"reloads"`
	Cause   string `json:"cause,omitempty"`
	// Prepared has, by XID, the XA transactions that are neither committed nor rolled back.
	Prepared map[string]Prepared `json:"prepared,omitempty"`
}

// Prepared is what an XA transaction changes if it commits.
type Prepared struct {
	IDs []string `json:"ids,omitempty"`
	// Keys lead to further videos, through a query or a cascade.
	Keys []PreparedKey `json:"keys,omitempty"`
	// All is set if the ids are too many to keep.
	All bool `json:"all,omitempty"`
}

// PreparedKey is what one effect of a changed row finds its videos by.
type PreparedKey struct {
	Table joins.Name `json:"table"`
	// Effect is a position among the table's effects. Whatever changes those also causes a reload.
	Effect int    `json:"effect"`
	Key    string `json:"key"`
}

// String returns the GTIDs, or the file and offset.
func (p Position) String() string {
	if p.ByGTID {
		return cmp.Or(p.GTIDs, "the first GTID")
	}
	return fmt.Sprintf("%s:%d", p.File, p.Offset)
}

// Covers reports whether p is at or after other.
func (p Position) Covers(other Position) bool {
	if p.ByGTID && other.ByGTID {
		mine, err := mysql.ParseGTIDSet(p.Flavor, p.GTIDs)
		if err != nil {
			return false
		}
		theirs, err := mysql.ParseGTIDSet(other.Flavor, other.GTIDs)
		return err == nil && mine.Contain(theirs)
	}
	return p.Server == other.Server && cmp.Or(cmp.Compare(fileNumber(p.File), fileNumber(other.File)), cmp.Compare(p.Offset, other.Offset)) >= 0
}

// Reload notes that the tables must be read again.
func (p *Position) Reload(cause string) { p.Reloads, p.Cause = p.Reloads+1, cause }

// cursor tracks both the offset being read and the last position from which it is safe to resume.
type cursor struct {
	safe Position
	// gtids is the GTID set of safe, or nil if GTIDs are off. It is turned into text only on request.
	gtids mysql.GTIDSet

	file   string
	offset uint64
}

// advance moves past an event. Its header gives its size, and either the low 32 bits of its end offset or 0.
func (c *cursor) advance(end, size uint32) {
	if end != 0 {
		size = end - uint32(c.offset)
	}
	c.offset += uint64(size)
}

// markSafe makes the offset being read the safe one. A huge transaction can push a file past 4 GiB, where no
// reader can start. The safe offset then stays before it until the next file begins, which the server does at once.
func (c *cursor) markSafe() {
	if c.offset <= maxOffset {
		c.safe.File, c.safe.Offset = c.file, c.offset
	}
}

func (c *cursor) position() Position {
	p := c.safe
	p.Prepared = maps.Clone(p.Prepared)
	p.GTIDs, p.ByGTID = "", c.gtids != nil
	if p.ByGTID {
		p.GTIDs = c.gtids.String()
	}
	return p
}
