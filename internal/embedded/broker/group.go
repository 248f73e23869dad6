package broker

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/embedded/logstore"
)

// The bounds of a member's session timeout.
const minSession, maxSession = time.Second, 30 * time.Minute

// phase is a group's, by Kafka's name for it.
type phase string

const (
	empty   phase = "Empty"
	joining phase = "PreparingRebalance"
	syncing phase = "CompletingRebalance"
	stable  phase = "Stable"
)

// coordinator keeps the groups' members, in memory alone: after a restart they all join again.
// Every join starts a new generation, also that of a static member that comes back.
type coordinator struct {
	store   *logstore.Store
	started time.Time

	mu     sync.Mutex
	groups map[string]*group
}

type group struct {
	*coordinator
	name                   string
	phase                  phase
	generation             int32
	protocolType, protocol string
	// members has the leader first.
	members []*member
	// offered has the ids that were given to clients that have yet to join with them, and when they lapse.
	offered map[string]time.Time
	// deadline ends the phases joining and syncing, without the members that are late.
	deadline time.Time
	emptied  time.Time
	timer    *time.Timer
}

type member struct {
	id, client string
	request    *kmsg.JoinGroupRequest
	assignment []byte
	heard      time.Time
	// waiting is set while the member waits for the group's phase to end. Its session cannot end meanwhile.
	waiting chan outcome
}

// outcome is how a phase ended for one member.
type outcome struct {
	err                              error
	generation                       int32
	protocolType, protocol, leaderID string
	members                          []kmsg.JoinGroupResponseMember
	assignment                       []byte
}

func newCoordinator(store *logstore.Store) *coordinator {
	return &coordinator{store: store, started: time.Now(), groups: map[string]*group{}}
}

func (c *coordinator) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		g.members = nil
		g.timer.Stop()
	}
}

// inUse reports whether a group has members, or may soon have again.
func (c *coordinator) inUse(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil {
		return time.Since(c.started) < logstore.Absence
	}
	return len(g.members) > 0 || time.Since(g.emptied) < logstore.Absence
}

// with calls use under the lock. Before and after, it does whatever is due in the group.
func (c *coordinator) with(name string, use func(*group) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil {
		g = &group{coordinator: c, name: name, phase: empty, offered: map[string]time.Time{}, emptied: c.started}
		g.timer = time.AfterFunc(maxSession, func() { _ = c.with(name, func(*group) error { return nil }) })
		c.groups[name] = g
	}
	g.advance()
	defer g.advance()
	return use(g)
}

// advance drops the members whose time is up, ends the phase of joining if it can, and sets the timer.
func (g *group) advance() {
	now := time.Now()
	due := func(m *member) time.Time {
		at := m.heard.Add(time.Duration(m.request.SessionTimeoutMillis) * time.Millisecond)
		if g.phase != stable && g.deadline.Before(at) {
			return g.deadline
		}
		return at
	}
	late := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return m.waiting != nil || now.Before(due(m)) })
	for _, m := range late {
		g.remove(m, kerr.UnknownMemberID)
	}
	if g.phase == joining && !slices.ContainsFunc(g.members, func(m *member) bool { return m.waiting == nil }) {
		g.startGeneration()
	}
	g.timer.Stop()
	var next time.Time
	for _, m := range g.members {
		if m.waiting == nil && (next.IsZero() || due(m).Before(next)) {
			next = due(m)
		}
	}
	if !next.IsZero() {
		g.timer.Reset(time.Until(next))
	}
}

func (m *member) tell(o outcome) {
	if m.waiting != nil {
		m.waiting <- o
		m.waiting, m.heard = nil, time.Now()
	}
}

// await makes the member wait. An earlier request of its own that still waits is told to try again.
func (m *member) await() <-chan outcome {
	m.tell(outcome{err: kerr.RebalanceInProgress})
	m.waiting = make(chan outcome, 1)
	return m.waiting
}

func (g *group) enter(p phase) {
	g.phase, g.deadline = p, time.Now()
	var longest int32
	for _, m := range g.members {
		longest = max(longest, m.request.RebalanceTimeoutMillis)
	}
	g.deadline = g.deadline.Add(time.Duration(longest) * time.Millisecond)
}

func (g *group) rebalance() {
	if g.phase == joining {
		return
	}
	for _, m := range g.members {
		m.tell(outcome{err: kerr.RebalanceInProgress})
	}
	g.enter(joining)
}

func (g *group) remove(m *member, why error) {
	m.tell(outcome{err: why})
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	g.rebalance()
}

func (g *group) byInstance(instance *string) *member {
	for _, m := range g.members {
		if instance != nil && text(m.request.InstanceID) == *instance {
			return m
		}
	}
	return nil
}

// member finds one by its id. An id whose instance has since joined under another is fenced.
func (g *group) member(id string, instance *string) (*member, error) {
	if m := g.byInstance(instance); m != nil && m.id != id {
		return nil, kerr.FencedInstanceID
	}
	if i := slices.IndexFunc(g.members, func(m *member) bool { return m.id == id }); i >= 0 {
		return g.members[i], nil
	}
	return nil, kerr.UnknownMemberID
}

// current is member for a request that must be of the present generation. It counts as a heartbeat.
func (g *group) current(id string, instance *string, generation int32) (*member, error) {
	m, err := g.member(id, instance)
	if err != nil {
		return nil, err
	}
	if generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	m.heard = time.Now()
	return m, nil
}

// join returns the member's id, and where it will learn of the next generation.
func (g *group) join(req *kmsg.JoinGroupRequest, client string) (string, <-chan outcome, error) {
	session := time.Duration(req.SessionTimeoutMillis) * time.Millisecond
	if session < minSession || session > maxSession {
		return req.MemberID, nil, kerr.InvalidSessionTimeout
	}
	if _, ok := g.commonProtocol(req); !ok {
		return req.MemberID, nil, kerr.InconsistentGroupProtocol
	}
	maps.DeleteFunc(g.offered, func(_ string, lapses time.Time) bool { return time.Now().After(lapses) })
	id := req.MemberID
	if id == "" {
		id = client + "-" + rand.Text()
		g.offered[id] = time.Now().Add(session)
		if req.InstanceID == nil {
			// The client learns its id before it is a member, so that it can leave while it waits.
			return id, nil, kerr.MemberIDRequired
		}
	}
	m, err := g.member(id, req.InstanceID)
	if _, ok := g.offered[id]; ok {
		delete(g.offered, id)
		if old := g.byInstance(req.InstanceID); old != nil {
			g.remove(old, kerr.FencedInstanceID)
		}
		m = &member{id: id}
		g.members = append(g.members, m)
	} else if err != nil {
		return id, nil, err
	}
	m.request, m.client = req, client
	g.rebalance()
	return id, m.await(), nil
}

// commonProtocol returns the first of a request's protocols that all the members have.
func (g *group) commonProtocol(req *kmsg.JoinGroupRequest) (string, bool) {
	for _, p := range req.Protocols {
		if !slices.ContainsFunc(g.members, func(m *member) bool {
			_, ok := m.metadata(p.Name)
			return !ok || m.request.ProtocolType != req.ProtocolType
		}) {
			return p.Name, true
		}
	}
	return "", false
}

func (m *member) metadata(protocol string) ([]byte, bool) {
	for _, p := range m.request.Protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

// startGeneration answers the joins. All the members are waiting for that.
func (g *group) startGeneration() {
	if len(g.members) == 0 {
		g.phase, g.protocol, g.emptied = empty, "", time.Now()
		return
	}
	leader := g.members[0]
	g.protocolType = leader.request.ProtocolType
	g.protocol, _ = g.commonProtocol(leader.request) // join lets in no member that would leave none
	var all []kmsg.JoinGroupResponseMember
	var topics []string
	for _, m := range g.members {
		metadata, _ := m.metadata(g.protocol)
		all = append(all, kmsg.JoinGroupResponseMember{MemberID: m.id, InstanceID: m.request.InstanceID, ProtocolMetadata: metadata})
		var subscription kmsg.ConsumerMemberMetadata
		if subscription.ReadFrom(metadata) == nil {
			topics = append(topics, subscription.Topics...)
		}
	}
	slices.Sort(topics)
	g.generation = g.store.NextGeneration(g.name, slices.Compact(topics))
	g.enter(syncing)
	for _, m := range g.members {
		m.assignment = nil
		o := g.outcomeOf(m)
		if m == leader {
			o.members = all
		}
		m.tell(o)
	}
}

func (g *group) outcomeOf(m *member) outcome {
	return outcome{generation: g.generation, protocolType: g.protocolType, protocol: g.protocol, leaderID: g.members[0].id, assignment: m.assignment}
}

// sync returns where the member will learn its assignment, once the leader has sent them all.
func (g *group) sync(req *kmsg.SyncGroupRequest) (<-chan outcome, error) {
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return nil, err
	}
	if g.phase == joining {
		return nil, kerr.RebalanceInProgress
	}
	told := m.await()
	if g.phase == syncing && m == g.members[0] {
		for _, a := range req.GroupAssignment {
			if owner, err := g.member(a.MemberID, nil); err == nil {
				owner.assignment = a.MemberAssignment
			}
		}
		g.phase = stable
	}
	if g.phase == stable {
		for _, m := range g.members {
			m.tell(g.outcomeOf(m))
		}
	}
	return told, nil
}

// mayCommit fences a commit. One from outside the group is taken only while the group has no members.
func (g *group) mayCommit(req *kmsg.OffsetCommitRequest) error {
	if req.Generation < 0 && g.phase == empty {
		return nil
	}
	if _, err := g.current(req.MemberID, req.InstanceID, req.Generation); err != nil {
		return err
	}
	if g.phase == syncing {
		return kerr.RebalanceInProgress
	}
	return nil
}
