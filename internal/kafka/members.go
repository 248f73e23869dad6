package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// clientID names every client but those that hold the membership of a group, which have memberClientID.
	// Freshet's first release gives those clientID too, and that is how its members are recognised.
	clientID, memberClientID = "freshet", "freshet-member"
	// instanceSuffix keeps a process from taking the place of a member of that release under the same instance id.
	// The brokers would go on showing that member's client id, and would not tell the others of the change.
	instanceSuffix = ".2"
	// membersTimeout is how long Kafka has to describe a group.
	membersTimeout = 10 * time.Second
)

// members lists the members of a worker's group.
func (l *Log) members(ctx context.Context, worker string) ([]kadm.DescribedGroupMember, error) {
	ctx, cancel := context.WithTimeout(ctx, membersTimeout)
	defer cancel()
	name := l.Group(worker)
	groups, err := l.admin.DescribeGroups(ctx, name)
	if err == nil {
		err = groups[name].Err
	}
	_, denied := errors.AsType[*kadm.AuthError](err)
	switch {
	case denied, errors.Is(err, kerr.GroupAuthorizationFailed), errors.Is(err, kerr.GroupIDNotFound):
		return nil, nil // a Kafka user who may not describe the group cannot join it either
	case err != nil:
		return nil, fmt.Errorf("kafka: describe the group %s: %w", name, err)
	}
	return groups[name].Members, nil
}

// RunsFirstRelease reports whether a process of Freshet's first release is a member of a worker's group.
func (l *Log) RunsFirstRelease(ctx context.Context, worker string) (bool, error) {
	members, err := l.members(ctx, worker)
	return slices.ContainsFunc(members, func(m kadm.DescribedGroupMember) bool { return m.ClientID == clientID }), err
}
