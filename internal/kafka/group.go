package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
)

// watchEvery is how soon a group notices a topic that appears, grows or is recreated.
const watchEvery = 2 * time.Second

var errTopicsChanged = errors.New("the topics changed")

// ConsumeGroup makes this process a member of a worker's consumer group and calls work, on a goroutine of
// its own, for each partition of the topics that the group gives it. The context of that call ends
// when the partition is taken away, and no other member gets it until work returns, unless this
// process stalls for longer than the session timeout. A claim may also commit offsets of the
// companion topics, whose partitions the group does not assign to its members.
//
// A claim that reports no progress is shown as stalled. Reading with Claim.Read reports it.
//
// If work fails, it is called again after a pause. ConsumeGroup returns when ctx ends, or with the first permanent error.
func (l *Log) ConsumeGroup(ctx context.Context, worker string, topics []string, report health.Reporter,
	work func(context.Context, *Claim) error, companions ...string,
) error {
	return report.Retry(ctx, func(ctx context.Context) error {
		for {
			s := &session{log: l, worker: worker, group: l.Group(worker), report: report, work: work, companions: companions}
			if err := s.run(ctx, slices.Concat(topics, companions)); !errors.Is(err, errTopicsChanged) {
				return err
			}
		}
	})
}

// Owned returns how many partitions this process holds for each worker. A worker that is still
// joining its group, or whose group is rebalancing, is left out.
func (l *Log) Owned() map[string]int {
	owned := map[string]int{}
	for worker, n := range l.owned.Range {
		owned[worker.(string)] = n.(int)
	}
	return owned
}

// session is one membership of a group.
//
// It rebalances eagerly: every rebalance ends all claims and starts new ones. So a claim lives in
// exactly one generation, and the broker refuses its commits once that has ended. In a cooperative group a
// claim would outlive generations, so a successful commit would not prove that nobody else had the partition in between.
type session struct {
	log        *Log
	worker     string
	group      string
	report     health.Reporter
	work       func(context.Context, *Claim) error
	topics     map[string]Topic
	companions []string

	ctx context.Context
	end context.CancelCauseFunc

	// ends are the end offsets of the topics' partitions, as the brokers last gave them.
	ends atomic.Pointer[Positions]

	mu sync.Mutex
	// While the member waits for its partitions, the health board expects it to make progress. joined ends that.
	joined func()
	// release ends the claims of the latest generation, and waits for them.
	release func()
}

func (s *session) run(parent context.Context, names []string) (err error) {
	s.ctx, s.end = context.WithCancelCause(parent)
	defer s.end(nil)
	if s.topics, err = s.log.Describe(s.ctx, names...); err != nil {
		return err
	}
	for _, name := range names {
		if _, ok := s.topics[name]; !ok {
			s.report.About(name).Report(fmt.Errorf("the topic %s does not exist: create it, or correct its name", name))
			defer s.report.About(name).Report(nil)
		}
	}
	if len(s.topics) > 0 {
		s.joined = sync.OnceFunc(s.report.Watch())
		defer s.stopWatching()
		client, err := s.join()
		if err != nil {
			return err
		}
		defer s.leave(client)
	}
	defer health.Background(s.ctx, s.sampleEnds)()
	for health.Tick(s.ctx, watchEvery) {
		now, err := s.log.Describe(s.ctx, names...)
		if err == nil && !maps.Equal(now, s.topics) {
			s.end(errTopicsChanged)
		}
	}
	return context.Cause(s.ctx)
}

func (s *session) stopWatching() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.joined()
}

func (s *session) instance() *string {
	if s.log.settings.Instance == "" {
		return nil
	}
	return new(s.log.settings.Instance + instanceSuffix)
}

func (s *session) join() (*kgo.Client, error) {
	revoke := func(context.Context, *kgo.Client, map[string][]int32) { s.revoke() }
	shared := slices.DeleteFunc(slices.Sorted(maps.Keys(s.topics)), func(t string) bool { return slices.Contains(s.companions, t) })
	options := []kgo.Opt{
		kgo.ClientID(memberClientID),
		kgo.ConsumerGroup(s.group),
		kgo.ConsumeTopics(shared...),
		kgo.Balancers(kgo.StickyBalancer()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(s.log.settings.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, s.log.settings.SessionTimeout/4)),
		kgo.RebalanceTimeout(max(10*time.Second, 3*s.log.settings.SessionTimeout)), // claims take up to 5 s to drain
		kgo.OnPartitionsAssigned(s.assign),
		kgo.OnPartitionsRevoked(revoke),
		kgo.OnPartitionsLost(revoke),
		kgo.WithHooks(s),
		// This client only holds the membership, so it is given nothing to fetch. Each claim has a Reader.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
	}
	if id := s.instance(); id != nil {
		options = append(options, kgo.InstanceID(*id))
	}
	return s.log.NewClient(options...)
}

// OnGroupManageError implements kgo.HookGroupManageError.
func (s *session) OnGroupManageError(err error) {
	s.end(fmt.Errorf("kafka: the group %s: %w", s.group, err))
}

func (s *session) assign(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	s.report.Report(nil)
	s.report.Progress()
	s.joined()
	ctx, cancel := context.WithCancel(s.ctx)
	member, generation := client.GroupMetadata()
	owned := 0
	for _, numbers := range assigned {
		owned += len(numbers)
	}
	s.log.clock.doubted.Store(true)
	s.log.owned.Store(s.worker, owned)
	var claims sync.WaitGroup
	watchAgain := sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.joined = sync.OnceFunc(s.report.Watch())
	})
	s.release = func() {
		s.log.owned.Delete(s.worker)
		cancel()
		claims.Wait()
		watchAgain()
	}
	for topic, numbers := range assigned {
		for _, number := range numbers {
			c := &Claim{
				Partition: Partition{topic, number}, TopicID: s.topics[topic].ID, Generation: generation, Owned: owned,
				session: s, member: member, coordinator: -1, furthest: Positions{},
			}
			c.Report = s.report.About(c.Partition.String())
			claims.Go(func() {
				defer c.Report.Watch()()
				if err := c.Report.Retry(ctx, func(ctx context.Context) error { return s.work(ctx, c) }); err != nil {
					s.end(err)
					s.report.Report(err) // the permanent error is now the whole worker's
					c.Report.Report(nil)
				}
			})
		}
	}
}

func (s *session) revoke() {
	s.mu.Lock()
	release := s.release
	s.mu.Unlock()
	if release != nil {
		release()
	}
}

func (s *session) leave(client *kgo.Client) {
	s.revoke()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	member, _ := client.GroupMetadata()
	// If leaving fails, the session timeout does the same a little later.
	_ = client.LeaveGroupContext(ctx)
	if id := s.instance(); id != nil {
		// The client does not leave for a static member, in case that is only restarting, so the request is sent here.
		req := kmsg.NewPtrLeaveGroupRequest()
		req.Group = s.group
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: member, InstanceID: id}}
		_, _ = req.RequestWith(ctx, s.log.client)
	}
	client.Close()
}
