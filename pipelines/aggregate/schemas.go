package aggregate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// A schema registry's answers can change: an unknown id is registered, a schema is deleted, the URL is edited.
// A repeated micro-batch must still count the same. So a batch pins each schema id that it meets: its checkpoint
// lists the id with the hash of the schema's source, or with zeros if the schema was refused, and the source is
// saved in the checkpoint store. A source also says how its records are read, so another release counts the same or stops.
const (
	// pinBytes is the size of an id and a hash. That is 16 characters of base64 with no padding, so pins can be joined as text.
	pinBytes = 12
	// maxPins is the most schemas in one batch. It keeps the checkpoint within Kafka's 4,096 bytes of commit metadata.
	maxPins = 160
	// maxSaved is how many schemas a partition's owner remembers having written to the checkpoint store.
	maxSaved = 4096
)

type schemaHash [pinBytes - 4]byte

func hashOf(source []byte) schemaHash {
	sum := sha256.Sum256(source)
	return schemaHash(sum[:])
}

func (h schemaHash) key() string { return fmt.Sprintf("schema-%x", h[:]) }

// decode returns a record's events. An Avro or Protobuf record is read with one of the given schemas.
// Its schema is nil if an open batch lists that as refused.
func (b *batcher) decode(record *kgo.Record, schemas map[uint32]*registry.Schema, now int64) []events.Item {
	id, framed := registry.SchemaID(record.Value)
	if !framed {
		return b.decoder.Events(record.Value, now)
	}
	schema := schemas[id]
	if schema == nil {
		return []events.Item{{Err: fmt.Errorf("schema %d: it was unknown or unusable when the record was first read", id)}}
	}
	items, err := b.schemas.EventsWith(schema, b.decoder, record.Value, now)
	if err != nil {
		return []events.Item{{Err: err}}
	}
	return items
}

// lookUp asks the registry for a schema. An answer counts as progress, since a batch may need many.
func (b *batcher) lookUp(ctx context.Context, id uint32) (*registry.Schema, error) {
	schema, err := b.schemas.Schema(ctx, id)
	if err == nil {
		b.claim.Report.Progress()
	}
	return schema, err
}

// pin adds the schema that a record names to the batch's list. It reports false if the batch must close before this
// record: the list is full, the look-back must be read again with this schema, or the registry is unavailable and the
// records counted so far should not wait for it.
func (b *batcher) pin(ctx context.Context, id uint32, record *kgo.Record) (bool, error) {
	if b.pinned[id] != nil || record.Attrs.IsControl() {
		return true, nil
	}
	if len(b.pinned) >= maxPins {
		return false, nil
	}
	schema, err := b.lookUp(ctx, id)
	if err != nil && b.batch.Records > 0 {
		return false, nil
	} else if err != nil {
		// This waits for the registry and then closes the empty batch, so that the next one has a fresh clock reading.
		err = b.claim.Report.Retry(ctx, func(ctx context.Context) error {
			_, err := b.lookUp(ctx, id)
			return err
		})
		return false, errors.Join(err, ctx.Err())
	}
	if b.lookBack.lacks(id, schema) {
		if b.batch.Records > 0 {
			return false, nil
		}
		return false, b.chooseLookBack(ctx)
	}
	var hash schemaHash
	if source := schema.Source(); source != nil {
		hash = hashOf(source)
		if !b.saved[hash] {
			if err := b.store.SaveRules(ctx, hash.key(), source); err != nil {
				return false, err
			}
			if len(b.saved) >= maxSaved {
				clear(b.saved)
			}
			b.saved[hash] = true
		}
	}
	b.pinned[id] = schema
	b.batch.Schemas += base64.StdEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, id), hash[:]...))
	return true, nil
}

// loadPinned loads the schemas that an open batch lists from the checkpoint store, so that the batch can be repeated.
func (b *batcher) loadPinned(ctx context.Context, pins string) error {
	data, err := base64.StdEncoding.DecodeString(pins)
	if err != nil || len(data)%pinBytes != 0 {
		return health.Stop("%s has an unfinished micro-batch whose list of schemas is damaged", b.claim.Partition)
	}
	for pin := range slices.Chunk(data, pinBytes) {
		id, hash := binary.BigEndian.Uint32(pin), schemaHash(pin[4:])
		if hash == (schemaHash{}) {
			b.pinned[id] = nil
			continue
		}
		source, err := b.store.Rules(ctx, hash.key())
		if err == nil && source == nil {
			source, err = b.refetch(ctx, id, hash)
		}
		if err != nil {
			return err
		}
		if b.pinned[id], err = registry.Compile(id, source); err != nil {
			return health.Stop("%s has an unfinished micro-batch, made with schema %d: %w", b.claim.Partition, id, err)
		}
	}
	return nil
}

// refetch gets a schema's source from the registry when the checkpoint store has lost it. The source must still have the same hash.
func (b *batcher) refetch(ctx context.Context, id uint32, hash schemaHash) ([]byte, error) {
	schema, err := b.lookUp(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, source := range [][]byte{schema.Source(), schema.FirstSource()} {
		if hashOf(source) == hash {
			return source, nil
		}
	}
	return nil, health.Stop("%s has an unfinished micro-batch, made with a schema %d that is neither in %s nor in the registry: "+
		"run aggregate once with the earlier registry", b.claim.Partition, id, b.Log.Topics.Checkpoints)
}
