// Example plays the platform in the worked example of docs/tutorial.md: its database, and its app's analytics SDK.
//
//	go run ./example setup          creates the tables and the topic, and sends events.jsonl
//	go run ./example sql STATEMENT  changes the tables
package main

import (
	"bytes"
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// These are the servers that `make example` starts.
const (
	server = "freshet:freshet@tcp(127.0.0.1:14006)/"
	broker = "127.0.0.1:19792"
	topic  = "app-events"
)

var (
	//go:embed schema.sql
	schema string
	//go:embed events.jsonl
	uploads []byte
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx, os.Args[1:])
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "setup":
		if err := execute(ctx, "CREATE DATABASE platform; USE platform; "+schema); err != nil {
			return err
		}
		return sendUploads(ctx)
	case len(args) == 2 && args[0] == "sql":
		return execute(ctx, "USE platform; "+args[1])
	}
	return errors.New("give setup, or sql and a statement")
}

func execute(ctx context.Context, statements string) error {
	db, err := sql.Open("mysql", server+"?multiStatements=true")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statements)
	return errors.Join(err, db.Close())
}

// sendUploads sends each line as one record, keyed by its user.
func sendUploads(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 4, 1, nil, topic); err != nil {
		return err
	}
	var records []*kgo.Record
	for line := range bytes.Lines(madeRecent(uploads)) {
		var upload struct{ UserID string }
		if err := json.Unmarshal(line, &upload); err != nil {
			return err
		}
		records = append(records, &kgo.Record{Key: []byte(upload.UserID), Value: bytes.TrimSpace(line)})
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z`)

// madeRecent moves all the times in a text alike, so that the last is a minute ago.
func madeRecent(text []byte) []byte {
	parse := func(found []byte) time.Time {
		at, _ := time.Parse(time.RFC3339, string(found)) // the pattern has checked it
		return at
	}
	var last time.Time
	for _, found := range timestamp.FindAll(text, -1) {
		if at := parse(found); at.After(last) {
			last = at
		}
	}
	shift := time.Since(last) - time.Minute
	return timestamp.ReplaceAllFunc(text, func(found []byte) []byte { return []byte(parse(found).Add(shift).Format(time.RFC3339)) })
}
