//go:build servers

package e2e

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/normalised"
	"freshet/internal/testing/testbed"
)

func TestARestoreGoesOnInTheBinlog(t *testing.T) {
	t.Parallel()
	s, dir := newSixTables(t, testbed.MySQL(t), normalised.Query, 1), filepath.Join(t.TempDir(), "backup")
	s.phase("with a backup", false, func() error { _, err := s.d.Try("backup", dir); return err })

	s.d = testbed.Deploy(t, map[string]string{"mysql.dsn": s.db.Settings.DSN, "kafka.shards": "3", "elasticsearch.shards": "2"})
	s.d.Heavy = true
	maps.Copy(s.d.Settings, s.Settings)
	s.d.Run("restore", dir)
	running := s.d.Start()
	s.wantEqual("after the restore")
	s.d.Run("verify")
	if out := running.Output(); strings.Contains(out, "the first start") {
		t.Errorf("capture did not go on from the backup's position:\n%s", out)
	}
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakOf returns the most memory that a process has had so far in MiB, or 0 if it has ended.
func peakOf(p *testbed.Process) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	match := peakPattern.FindSubmatch(text)
	if match == nil {
		return 0
	}
	kib, _ := strconv.ParseFloat(string(match[1]), 64)
	return kib / 1024
}

// measure runs a command, and returns its peak memory in MiB. It logs that with the command's rate.
func measure(t *testing.T, d *testbed.Deployment, records int, args ...string) (peak float64) {
	began, p := time.Now(), d.Spawn(args...)
	for ; p.Alive() == nil; time.Sleep(10 * time.Millisecond) {
		peak = max(peak, peakOf(p))
	}
	check(t, p.Wait())
	t.Logf("%s: %d records in %.1f s, %.0f a second, %.0f MiB", args[0], records, time.Since(began).Seconds(), float64(records)/time.Since(began).Seconds(), peak)
	return peak
}

func generate(t *testing.T, header string, rows int, row func(i int) string) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "rows.csv"))
	check(t, err)
	out := bufio.NewWriter(file)
	_, _ = out.WriteString(header + "\n")
	for i := range rows {
		_, _ = out.WriteString(row(i) + "\n")
	}
	check(t, out.Flush())
	check(t, file.Close())
	return file.Name()
}

// Each video has a row and statistics, and there are twice as many entries of history, 100 to a user.
func TestBackupRestoreAndImportTakeTheSameMemoryAtTenTimesTheSize(t *testing.T) {
	peaks, now := map[string][]float64{}, time.Now().UnixMilli()
	for _, videos := range []int{200_000, 2_000_000} {
		t.Run(fmt.Sprint(videos), func(t *testing.T) {
			d := testbed.Deploy(t, map[string]string{"kafka.shards": "4", "window.flush_every": "2s", "events.repeats.max_ids": "1000"})
			d.Heavy = true
			d.Start("aggregate", "stats", "history")
			d.Run("import", "videos", generate(t, "id,author_id,title,tags", videos, func(i int) string { return fmt.Sprintf("%d,%d,Video number %[1]d,t%[3]d", i, i/20, i%97) }))
			d.Run("import", "events", generate(t, "ts,video_id,type", videos, func(i int) string { return fmt.Sprintf("%d,%d,exposure", now-int64(i%60)*60_000, i) }))
			history := generate(t, "user_id,video_id,position_ms,ts", 2*videos, func(i int) string { return fmt.Sprintf("%d,%d,%d,%d", i/100, i*7919%videos, 1+i, now-int64(i)) })
			peaks["import"] = append(peaks["import"], measure(t, d, 2*videos, "import", "history", history))
			dir := filepath.Join(t.TempDir(), "backup")
			peaks["backup"] = append(peaks["backup"], measure(t, d, 4*videos, "backup", dir))
			restored := testbed.Deploy(t, map[string]string{"kafka.shards": "64"})
			restored.Heavy = true
			peaks["restore"] = append(peaks["restore"], measure(t, restored, 4*videos, "restore", dir))
		})
	}
	for command, peak := range peaks {
		if len(peak) == 2 && peak[1] > 1.2*peak[0] {
			t.Errorf("%s takes %.0f MiB, and %.0f at ten times the size", command, peak[0], peak[1])
		}
	}
}
