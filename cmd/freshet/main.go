// Freshet keeps a video platform's recall index, live statistics and watch history fresh and exact.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"freshet/configs"
	"freshet/internal/embedded"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "freshet:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "freshet",
		Short: "Keeps a video platform's recall index, live statistics and watch history fresh and exact",
		Long: "Freshet keeps a video platform's recall index, live statistics and watch history fresh and exact.\n\n" +
			"Settings come from the defaults, then --config, then the environment, then flags:\n" +
			"window.flush_every is also FRESHET_WINDOW_FLUSH_EVERY and --window.flush_every.",
		SilenceUsage:  true,
		SilenceErrors: true,
		Version:       thisBuild().String(),
	}
	root.SetVersionTemplate("freshet {{.Version}}\n")
	root.SetFlagErrorFunc(withoutFlagValue)
	flags := root.PersistentFlags()
	flags.String("config", "", "a YAML `file` of settings (or FRESHET_CONFIG)")
	for _, key := range configs.AllKeys() {
		flags.String(key, "", "")
		flags.Lookup(key).Hidden = true
	}
	defaults := configs.Defaults()
	settingFlag(flags, "data_dir", "data-dir", "the `directory` of the embedded backends (default "+defaults.DataDir+")")
	settingFlag(flags, "listen", "listen", "the `address` of the HTTP API (default "+defaults.Listen+")")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml") // these fail only for a flag that does not exist
	_ = root.MarkPersistentFlagDirname("data-dir")
	root.AddCommand(
		newRunCommand(),
		newDemoCommand(),
		newImportCommand(),
		newStatusCommand(),
		newVersionCommand(),
		newInitCommand(),
		newDoctorCommand(),
		newReindexCommand(),
		newBackfillCommand(),
		newVerifyCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newShardsCommand(),
		newEvalCommand(),
		group("history", "Work with the archive of watch history", newExportHistoryCommand()),
		group("export", "Write data for other systems", newExportTrainingCommand()),
		group("deadletters", "List, show and replay the records that workers could not use",
			newLettersListCommand(), newLettersShowCommand(), newLettersReplayCommand()),
	)
	return root
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// withoutFlagValue cuts the value from the error about a mistyped flag, such as -redis.password=…, since it may be a secret.
func withoutFlagValue(_ *cobra.Command, err error) error {
	_, unknown := errors.AsType[*pflag.NotExistError](err)
	if _, malformed := errors.AsType[*pflag.InvalidSyntaxError](err); unknown || malformed {
		text, _, _ := strings.Cut(err.Error(), "=")
		return errors.New(text)
	}
	return err
}

// settingKey is the annotation of a flag that stands for a setting under a handier name.
const settingKey = "setting"

func settingFlag(flags *pflag.FlagSet, key, name, usage string) *pflag.Flag {
	if flags.Lookup(name) == nil {
		flags.String(name, "", "")
	}
	f := flags.Lookup(name)
	f.Usage, f.Hidden, f.Annotations = usage, false, map[string][]string{settingKey: {key}}
	return f
}

// loadConfig reads the settings as every command does.
func loadConfig(cmd *cobra.Command) (*configs.Config, error) {
	from := configs.Sources{File: os.Getenv("FRESHET_CONFIG"), Environ: os.Environ(), Flags: map[string]string{}}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		switch key := f.Annotations[settingKey]; {
		case f.Name == "config":
			from.File = f.Value.String()
		case key != nil:
			from.Flags[key[0]] = f.Value.String()
		case f.Hidden:
			from.Flags[f.Name] = f.Value.String()
		}
	})
	config, err := configs.Load(from)
	if err == nil {
		startLogging(&config)
	}
	return &config, err
}

// startLogging applies the log settings.
func startLogging(config *configs.Config) {
	options := &slog.HandlerOptions{Level: config.Log.Least()}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if config.Log.Format == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	slog.SetDefault(slog.New(handler))
	redis.SetLogger(quiet{})
}

// quiet drops the Redis client's own log lines: each is also an error that a worker reports.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

// commandBody is the type of cobra.Command.RunE.
type commandBody = func(cmd *cobra.Command, args []string) error

// withBackends loads the settings for run, and afterwards closes the backends that run has opened.
func withBackends(mode embedded.Mode, run func(cmd *cobra.Command, b *backends, args []string) error) commandBody {
	return func(cmd *cobra.Command, args []string) error {
		config, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		b := newBackends(config, mode)
		defer b.close()
		return run(cmd, b, args)
	}
}

// withTimeout is context.WithTimeout, except that a timeout of 0 never expires.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout > 0 {
		return context.WithTimeout(ctx, timeout)
	}
	return context.WithCancel(ctx)
}

// jsonFlag gives a command --json, and returns a function that prints a result as the user asked.
func jsonFlag(cmd *cobra.Command) func(result any, text string) error {
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	return func(result any, text string) error {
		if !*asJSON {
			_, err := io.WriteString(cmd.OutOrStdout(), text+"\n")
			return err
		}
		out := json.NewEncoder(cmd.OutOrStdout())
		out.SetIndent("", "  ")
		return out.Encode(result)
	}
}

// note writes a line that is not part of the command's result to standard error.
func note(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(fmt.Sprintf(format, args...))
}
