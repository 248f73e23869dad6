package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/internal/ops/doctor"
	"freshet/internal/ops/setup"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Look at your tables and topics, guess their mappings, and write a first configuration",
		Example: "  export FRESHET_MYSQL_DSN='user:password@tcp(mysql:3306)/shop'\n" +
			"  freshet init --kafka.brokers kafka:9092 --table clips --topic app-events",
		Args: cobra.NoArgs,
	}
	var request setup.Request
	flags := cmd.Flags()
	flags.StringVar(&request.Table, "table", "", "the `name` of the table or view of videos, or a pattern such as 'videos_*' (default: choose from a list)")
	flags.StringSliceVar(&request.Topics, "topic", nil, "the `name` of a topic of events; repeatable (default: choose from a list)")
	flags.DurationVar(&request.Timeout, "timeout", time.Minute, "how long each look at a backend may take")
	settingFlag(flags, "kafka.brokers", "kafka.brokers", "Kafka's `addresses`; any other setting can be given likewise, and is kept")
	output := flags.StringP("output", "o", "freshet.yaml", "the `file` to write, or - for standard output")
	force := flags.Bool("force", false, "replace the file if it exists")
	yes := flags.BoolP("yes", "y", false, "ask nothing")
	show := jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, _ []string) error {
		toFile := *output != "-"
		if _, err := os.Lstat(*output); err == nil && toFile && !*force {
			return errExists(*output)
		} else if !toFile && flags.Changed("json") {
			return errors.New("--json and --output - both want standard output")
		}
		user := dialogue{cmd, bufio.NewReader(cmd.InOrStdin()), *yes}
		request.Config, request.Choose = *b.config, user.choose
		draft, err := setup.Look(cmd.Context(), request)
		if err != nil {
			return err
		}
		note(cmd, "\n%s", draft)
		text, variables := draft.YAML()
		if !toFile {
			_, err = fmt.Fprint(cmd.OutOrStdout(), text)
		} else if err = user.confirm("Write " + *output + "?"); err == nil {
			if err = writeConfig(*output, text, *force); err == nil {
				err = show(struct {
					File        string   `json:"file"`
					Environment []string `json:"environment,omitempty"`
					Open        []string `json:"open,omitempty"`
					*setup.Draft
				}{*output, variables, draft.Open(), draft}, nextSteps(*output, variables))
			}
		}
		if open := draft.Open(); err == nil && len(open) > 0 {
			return fmt.Errorf("the configuration will not work until you settle %s", strings.Join(open, ", "))
		}
		return err
	})
	return cmd
}

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

func nextSteps(file string, variables []string) string {
	text := "Wrote " + file + "."
	if len(variables) > 0 {
		text += " It holds no secret, so each command needs " + strings.Join(variables, " and ") + " in its environment."
	}
	if !plainPath.MatchString(file) {
		file = "'" + strings.ReplaceAll(file, "'", `'\''`) + "'"
	}
	return text + "\nNext:\n  freshet doctor --config " + file + "\n  freshet run --config " + file
}

func errExists(path string) error {
	return fmt.Errorf("%s exists; give another --output, or --force to replace it", path)
}

// writeConfig checks again that the file does not exist, since it may have appeared while the user answered the questions.
func writeConfig(path, text string, replace bool) error {
	mode := os.O_EXCL
	if replace {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return errExists(path)
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// dialogue asks on standard error, and takes the answers from standard input.
type dialogue struct {
	cmd     *cobra.Command
	answers *bufio.Reader
	// silent is set if nothing may be asked.
	silent bool
}

func (d dialogue) ask(question string) (string, error) {
	d.cmd.PrintErr(question + " ")
	answer := make(chan string, 1)
	go func() {
		line, _ := d.answers.ReadString('\n') // at the end of the input, the line is empty
		answer <- line
	}()
	select {
	case line := <-answer:
		if line != "" {
			return strings.TrimSpace(line), nil
		}
	case <-d.cmd.Context().Done():
	}
	d.cmd.PrintErrln()
	return "", errors.New("no answer, so nothing was written; --yes asks nothing")
}

func (d dialogue) confirm(question string) error {
	if d.silent {
		return nil
	}
	answer, err := d.ask(question + " [y/N]")
	if err == nil && !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return errors.New("nothing was written; to correct a guess, give it as a flag, such as --videos.fields.title=NAME")
	}
	return err
}

func (d dialogue) choose(what string, candidates []setup.Candidate) (names []string, err error) {
	const listed = 20
	note(d.cmd, "The %ss, likeliest first:", what)
	fitting := 0
	for i, c := range candidates {
		mark := " "
		if c.Fits {
			mark, fitting = "*", fitting+1
		}
		if i < listed {
			note(d.cmd, " %s %2d  %s (%s)", mark, i+1, doctor.Printable(c.Name), doctor.Printable(c.About))
		}
	}
	if len(candidates) > listed {
		note(d.cmd, "       and %d more", len(candidates)-listed)
	}
	if d.silent && fitting != 1 {
		return nil, fmt.Errorf("%d %ss seem to fit; say which with --%[2]s", fitting, what)
	} else if d.silent {
		return []string{candidates[0].Name}, nil
	}
	question := "Which table has the videos? Give a number or a name."
	if what == "topic" {
		question = "Which topics have events? Give numbers or names, with commas between, or - for none."
	}
	if fitting > 0 {
		question += " [1]"
	}
	answer, err := d.ask(question)
	switch {
	case err != nil || answer == "-":
		return nil, err
	case answer == "" && fitting == 0:
		return nil, fmt.Errorf("no %s was chosen", what)
	case answer == "":
		answer = "1"
	}
	for name := range strings.SplitSeq(answer, ",") {
		name = strings.TrimSpace(name)
		if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= len(candidates) {
			name = candidates[n-1].Name
		}
		names = append(names, name)
	}
	return names, nil
}
