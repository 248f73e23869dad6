package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/sinks/redisconn"
)

// Replication is asynchronous, so a promoted replica or a restarted server may have a user marked as loaded and yet lack
// their last writes. Redis changes its replication id at exactly those moments, so each load stores its master's id. A
// reader compares the stored id with the one that it last confirmed, which costs no round trip. marker.go supplies an id
// for a server that does not reveal its own.
const (
	confirmEvery = time.Second
	// trustFor is how long a confirmation holds, and so how long a lost write can go unnoticed.
	trustFor = 5 * time.Second
	// settleFor is how long after a failover other processes may still be writing to the old master.
	// A load made meanwhile may miss such a write, so it is kept only for trustFor.
	settleFor = 30 * time.Second
)

// errDown lets a call fail at once on a master that is known not to answer.
var errDown = errors.New("the master has not answered for " + trustFor.String())

// identity is what a master says of itself.
type identity struct {
	id string
	// marker is the key that holds the id, if the master does not reveal its replication id.
	marker string
	// promoted is set if the master had another replication id before. Redis does not say how long ago.
	promoted bool
}

// masterState is what this process knows of one master.
type masterState struct {
	identity
	confirmed time.Time
	// changedAt is when this process saw the id change. A master that the process finds at its start may have
	// been promoted a moment before, so that counts as a change too, unless the master has never had another id.
	changedAt time.Time
	failing   bool
}

func (m masterState) trusted() bool { return time.Since(m.confirmed) < trustFor }
func (m masterState) down() bool    { return m.failing && !m.trusted() }

// masters are keyed by address on a Cluster. Any other client has one master, under "". The map is copied on each change, so
// that readers need no lock.
type masters map[string]masterState

// masterOf returns the master of a user's keys, and its key in masters.
func (s *Store) masterOf(ctx context.Context, user string) (addr string, node redis.Cmdable, err error) {
	cluster, ok := s.master.(*redis.ClusterClient)
	if !ok {
		return "", s.master, nil
	}
	master, err := cluster.MasterForKey(ctx, s.hash(user, video.Positions))
	if err != nil {
		return "", nil, err
	}
	return master.Options().Addr, master, nil
}

// stateOfMaster returns what is known of the master of a user's keys.
func (s *Store) stateOfMaster(ctx context.Context, user string) masterState {
	known := *s.masters.Load()
	if len(known) == 0 {
		return masterState{}
	}
	addr, _, err := s.masterOf(ctx, user)
	if err != nil {
		return masterState{failing: true}
	}
	return known[addr]
}

// confirmedMaster is stateOfMaster, but asks the master again if the last confirmation is too old.
func (s *Store) confirmedMaster(ctx context.Context, user string) (masterState, error) {
	if m := s.stateOfMaster(ctx, user); m.trusted() {
		return m, nil
	} else if m.down() {
		return m, errDown
	}
	finding, cancel := s.withTimeout(ctx)
	defer cancel()
	addr, node, err := s.masterOf(finding, user)
	if err != nil {
		return masterState{}, err
	}
	return s.confirm(ctx, addr, node)
}

// Confirm asks every master for its replication id. Unless it is called every few seconds, each read has to ask for itself.
func (s *Store) Confirm(ctx context.Context) (err error) {
	if cluster, ok := s.master.(*redis.ClusterClient); ok {
		var listed sync.Map
		finding, cancel := s.withTimeout(ctx)
		defer cancel()
		err = cluster.ForEachMaster(finding, func(_ context.Context, node *redis.Client) error {
			listed.Store(node.Options().Addr, true)
			_, err := s.confirm(ctx, node.Options().Addr, node)
			return err
		})
		s.changeMasters(func(all masters) {
			maps.DeleteFunc(all, func(addr string, _ masterState) bool {
				_, ok := listed.Load(addr)
				return !ok && err == nil
			})
		})
	} else {
		_, err = s.confirm(ctx, "", s.master)
	}
	if err != nil {
		return fmt.Errorf("redis: check for a failover: %w", err)
	}
	s.confirmedAll.Store(true)
	return nil
}

// confirm asks one master for its replication id, and records the answer.
func (s *Store) confirm(ctx context.Context, addr string, node redis.Cmdable) (masterState, error) {
	confirmed, err, _ := s.confirming.Do(addr, func() (any, error) {
		// Each master gets its own timeout, so that one that hangs does not make the others seem down.
		ctx, cancel := s.withTimeout(context.WithoutCancel(ctx))
		defer cancel()
		m, asked := (*s.masters.Load())[addr], time.Now()
		found, err := s.askIdentity(ctx, addr, node)
		m.failing = err != nil
		if err == nil {
			if found.id != m.id && (m.id != "" || found.promoted || s.confirmedAll.Load()) {
				m.changedAt = asked
			}
			m.identity, m.confirmed = found, asked
		}
		s.changeMasters(func(all masters) { all[addr] = m })
		return m, err
	})
	return confirmed.(masterState), err
}

func (s *Store) changeMasters(change func(masters)) {
	s.changing.Lock()
	defer s.changing.Unlock()
	all := maps.Clone(*s.masters.Load())
	change(all)
	s.masters.Store(&all)
}

// askIdentity asks a master for its replication id. If the master does not reveal that, the id comes from its marker key.
func (s *Store) askIdentity(ctx context.Context, addr string, node redis.Cmdable) (found identity, err error) {
	info, err := node.Info(ctx, "replication").Result()
	if _, id, ok := strings.Cut(info, "master_replid:"); ok {
		return identity{id: id[:min(12, len(id))], promoted: !strings.Contains(info, "second_repl_offset:-1")}, nil
	}
	if redis.HasErrorPrefix(err, "section (replication) is not supported") {
		return identity{id: "-"}, nil // the embedded Redis, which has no replicas
	}
	if err != nil && !redisconn.IsForbidden(err) {
		return found, err
	}
	if found.marker, err = s.markerOn(ctx, addr); err == nil {
		found.id, err = s.raise(ctx, found.marker, true)
	}
	return found, err
}

// Run calls Confirm every second and passes each result to confirmed, until ctx ends. It also keeps users who are being read
// from expiring.
func (s *Store) Run(ctx context.Context, confirmed func(error)) {
	defer health.Background(ctx, s.renew)()
	for next := time.Now(); health.Sleep(ctx, time.Until(next)); {
		next = time.Now().Add(confirmEvery)
		if err := s.Confirm(ctx); ctx.Err() == nil {
			confirmed(err)
		}
	}
}
