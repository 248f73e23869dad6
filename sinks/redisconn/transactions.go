package redisconn

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// Transaction is some commands, each with its arguments, that only read keys in the hash slot of Key. Each command
// must answer with a number, a string or a list of strings. A Transaction that is run again reuses its memory.
type Transaction struct {
	Key      string
	Commands [][]any
	// Replies has each command's reply as a list of texts, with "" for nil. The texts are valid
	// only until the transaction is run again. It is empty if Redis refused the transaction or could not be reached.
	Replies [][]string

	raw   bytes.Buffer
	texts []string
}

// ExecAll runs each transaction atomically, all in one round trip to each master, and allocates nothing for the values
// that they return. The client's own transactions would take a round trip for each hash slot.
//
// It retries nothing and follows no redirection, so the caller must send the commands of a transaction that
// has no replies the usual way, which also tells what is wrong. It returns an error only if no time is left for that.
func ExecAll(ctx context.Context, client redis.UniversalClient, all []*Transaction) error {
	cluster, isCluster := client.(*redis.ClusterClient)
	if !isCluster {
		return execOn(ctx, client, all)
	}
	ctx, cancel := context.WithTimeout(ctx, callFor) // a node's client lacks the Cluster's hooks
	defer cancel()
	byNode := map[*redis.Client][]*Transaction{}
	for _, t := range all {
		node, err := cluster.MasterForKey(ctx, t.Key)
		if err != nil {
			return err
		}
		byNode[node] = append(byNode[node], t)
	}
	var nodes errgroup.Group
	for node, own := range byNode {
		nodes.Go(func() error { return execOn(ctx, node, own) })
	}
	return nodes.Wait()
}

var multi, exec = []any{"multi"}, []any{"exec"}

// execOn sends transactions in one pipeline. If a command is refused, so is its EXEC, so no other reply is read.
func execOn(ctx context.Context, node redis.Cmdable, all []*Transaction) error {
	pipe := node.Pipeline()
	queue := func(reply io.Writer, command []any) {
		_ = pipe.Process(ctx, redis.NewRawWriteToCmd(ctx, reply, command...)) // this only adds it to the pipeline
	}
	for _, t := range all {
		t.raw.Reset()
		t.Replies = t.Replies[:0]
		queue(io.Discard, multi)
		for _, command := range t.Commands {
			queue(io.Discard, command)
		}
		queue(&t.raw, exec)
	}
	_, err := pipe.Exec(ctx)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() || err != nil && ctx.Err() != nil {
		return err
	}
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].parse()
	}
	return nil
}
