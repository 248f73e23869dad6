//go:build servers

package dashboard_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

var screenshots = flag.String("screenshots", "", "a `directory` to save each page in, light and dark")

type object = map[string]any

// browser is one tab of a headless Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t        *testing.T
	to, from *os.File
	replies  *bufio.Reader
	calls    int
	session  string
	// faults are the page's exceptions and its violations of the content security policy.
	faults []string
}

func startBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v: install Debian's chromium package", err)
	}
	// t.TempDir would fail the test if one of Chromium's processes wrote a file during the cleanup.
	profile, err := os.MkdirTemp("", "chromium")
	testbed.Check(t, err)
	cmd := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile,
		"--disable-gpu", "--disable-dev-shm-usage", "--disable-extensions", "--no-first-run", "--hide-scrollbars",
		"--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	commands, to, err := os.Pipe()
	testbed.Check(t, err)
	from, replies, err := os.Pipe()
	testbed.Check(t, err)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{commands, replies}, &syscall.SysProcAttr{Setpgid: true}
	testbed.Check(t, cmd.Start())
	commands.Close()
	replies.Close()
	b := &browser{t: t, to: to, from: from, replies: bufio.NewReader(from)}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		to.Close()
		from.Close()
		_ = os.RemoveAll(profile)
		for _, fault := range b.faults {
			t.Errorf("the page reported %s", fault)
		}
	})

	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Runtime.enable", object{}, nil)
	b.call("Log.enable", object{}, nil)
	b.resize(1360, 900)
	b.prefer("light")
	return b
}

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	b.calls++
	message := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	data, err := json.Marshal(message)
	testbed.Check(b.t, err)
	_, err = b.to.Write(append(data, 0))
	testbed.Check(b.t, err)
	testbed.Check(b.t, b.from.SetReadDeadline(time.Now().Add(testbed.Patience)))
	for {
		data, err := b.replies.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("chromium did not answer %s: %v", method, err)
		}
		var reply struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		testbed.Check(b.t, json.Unmarshal(data[:len(data)-1], &reply))
		switch {
		case reply.Method == "Runtime.exceptionThrown", reply.Method == "Log.entryAdded" && strings.Contains(string(reply.Params), `"source":"security"`):
			b.faults = append(b.faults, string(reply.Params))
		case reply.ID != b.calls:
		case reply.Error != nil:
			b.t.Fatalf("%s: %s", method, reply.Error)
		case result != nil:
			testbed.Check(b.t, json.Unmarshal(reply.Result, result))
			return
		default:
			return
		}
	}
}

// eval returns, as text, what a function returns in the page.
func (b *browser) eval(function string, args ...any) string {
	b.t.Helper()
	list, err := json.Marshal(append([]any{}, args...))
	testbed.Check(b.t, err)
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", object{"expression": fmt.Sprintf("String((%s)(...%s) ?? '')", function, list)}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", function, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

func (b *browser) open(url string) { b.call("Page.navigate", object{"url": url}, nil) }

// await waits until a selector matches an element whose text satisfies accept, and returns that text.
func (b *browser) await(selector string, accept func(text string) bool) (text string) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		found, ok := strings.CutPrefix(b.eval(`(s) => document.querySelector(s)?.textContent.replace(/^/, "=")`, selector), "=")
		if text = found; ok && accept(text) {
			return nil
		}
		if len(b.faults) > 0 {
			b.t.FailNow()
		}
		time.Sleep(150 * time.Millisecond)
		return fmt.Errorf("%s has %q, on this page:\n%s", selector, text, b.eval(`() => document.body?.innerText`))
	})
	return text
}

// see waits for an element that holds some text, and returns all of its text.
func (b *browser) see(selector, part string) string {
	b.t.Helper()
	return b.await(selector, func(text string) bool { return strings.Contains(text, part) })
}

// seeNo fails the test if the page has such an element now.
func (b *browser) seeNo(selector string) {
	b.t.Helper()
	if found := b.eval(`(s) => document.querySelector(s)?.outerHTML`, selector); found != "" {
		b.t.Errorf("the page should have no %s, and has %s", selector, found)
	}
}

// click returns the text of what it clicked on.
func (b *browser) click(selector string) string {
	b.t.Helper()
	b.see(selector, "")
	return b.eval(`(s) => { const e = document.querySelector(s); e.click(); return e.textContent }`, selector)
}

// enter types into a field and presses Enter.
func (b *browser) enter(selector, text string) {
	b.t.Helper()
	b.see(selector, "")
	b.eval(`(s) => document.querySelector(s).focus()`, selector)
	b.call("Input.insertText", object{"text": text}, nil)
	b.pressEnter()
}

func (b *browser) pressEnter() {
	b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}, nil)
}

// touch taps the middle of an element.
func (b *browser) touch(selector string) {
	b.t.Helper()
	var at object
	testbed.Check(b.t, json.Unmarshal([]byte(b.eval(`(s) => {
		document.querySelector(s).scrollIntoView({block: "center"});
		const box = document.querySelector(s).getBoundingClientRect();
		return JSON.stringify({x: box.x + box.width / 2, y: box.y + box.height / 2});
	}`, selector)), &at))
	b.call("Input.dispatchTouchEvent", object{"type": "touchStart", "touchPoints": []object{at}}, nil)
	b.call("Input.dispatchTouchEvent", object{"type": "touchEnd", "touchPoints": []object{}}, nil)
}

// until waits for a function in the page to return a text.
func (b *browser) until(function, want string) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		if got := b.eval(function); got != want {
			return fmt.Errorf("%s gives %q, want %q", function, got, want)
		}
		return nil
	})
}

func (b *browser) choose(selector, value string) {
	b.eval(`(s, value) => Object.assign(document.querySelector(s), {value}).dispatchEvent(new Event("change"))`, selector, value)
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// prefer sets the system's colour scheme. Animations stay off, since drawing them costs more than all the rest.
func (b *browser) prefer(scheme string) {
	b.call("Emulation.setEmulatedMedia", object{"features": []object{
		{"name": "prefers-color-scheme", "value": scheme}, {"name": "prefers-reduced-motion", "value": "reduce"},
	}}, nil)
}

func (b *browser) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		b.prefer(scheme)
		var layout struct{ CSSContentSize object }
		b.call("Page.getLayoutMetrics", object{}, &layout)
		layout.CSSContentSize["scale"] = 1
		var image struct{ Data []byte }
		b.call("Page.captureScreenshot", object{"clip": layout.CSSContentSize, "captureBeyondViewport": true}, &image)
		testbed.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), image.Data, 0o644))
	}
}
