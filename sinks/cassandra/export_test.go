//go:build servers

package cassandra

import (
	"context"
	"time"
)

// Stranded returns an archive whose first session knows the cluster only by a former address,
// as after the driver has deadlocked and the nodes have moved.
func Stranded(s Settings, former string) (*Archive, error) {
	a, err := New(s)
	if err != nil {
		return nil, err
	}
	s.Hosts = []string{former}
	s.Timeout = Defaults().Timeout
	session, err := connect(context.Background(), s)
	a.current.Store(session)
	return a, err
}

// CutOff returns an archive whose own data centre has no node up, while the cluster's real one is within reach.
func CutOff(s Settings) (*Archive, error) {
	a, err := New(s)
	if err != nil {
		return nil, err
	}
	config, err := s.cluster()
	if err != nil {
		return nil, err
	}
	config.Keyspace, config.PoolConfig.HostSelectionPolicy = s.Keyspace, routing(s, "elsewhere")
	session, err := open(context.Background(), config)
	a.current.Store(session)
	return a, err
}

// Retain sets a retention longer than the settings allow, which is how the longest one will look to a server in later years.
func (a *Archive) Retain(d time.Duration) { a.settings.Retention = d }
