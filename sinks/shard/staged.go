package shard

// Redis takes almost three times as long to store a value that passes through Lua, which copies and hashes every byte.
// So statistics are stored by a plain HSET. It must take effect only if write.lua accepts the batch, and a script cannot
// stop the transaction that it is in. The transaction therefore has three steps:
//
//  1. write.lua checks the shard and applies the rest of the batch. Only if all that succeeds, it renames the hash "stats" to "staged".
//  2. HSET stores the values in "staged".
//  3. unstage.lua renames that back. If write.lua did not rename it, "staged" has only those values, and is deleted.
//
// No other client sees the steps. The scripts name "staged" among their keys, and it never exists
// beforehand, so a Cluster refuses the whole transaction while it is moving the shard.

import (
	"context"
	_ "embed" // for go:embed

	"github.com/redis/go-redis/v9"
)

//go:embed lua/unstage.lua
var unstageSource string

// apply runs write.lua with the given arguments, and stores some pairs of a key and a value among the statistics if that succeeds.
func (w *Writer) apply(ctx context.Context, args []any, stats []string) error {
	if len(stats) == 0 {
		_, err := w.run(ctx, writeScript, args...)
		return err
	}
	keys := []string{w.store.key(w.shard, "meta"), w.store.key(w.shard, "staged"), w.store.key(w.shard, "stats")}
	set := appendAll([]any{"hset", keys[1]}, stats)
	try := func(write func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd) error {
		pipe := w.store.client.TxPipeline()
		write(ctx, pipe, keys, args...)
		pipe.Do(ctx, set...)
		pipe.Eval(ctx, unstageSource, keys)
		_, err := pipe.Exec(ctx)
		return err
	}
	err := try(writeScript.EvalSha)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		err = try(writeScript.Eval)
	}
	return explain(err)
}
