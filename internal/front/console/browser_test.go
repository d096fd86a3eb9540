package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/toolgate/toolgate/internal/testkit/need"
)

var screenshots = flag.String("screenshots", "", "a `directory` to save a picture of each page in")

// chromium is the one browser of all tests, since starting one costs more than most tests do.
var chromium struct {
	start sync.Once
	ctx   context.Context
	stop  func()
	err   error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func startChromium(path string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1360, 900),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	chromium.ctx, chromium.stop = ctx, func() { closeBrowser(); stop() }
	chromium.err = chromedp.Do(ctx)
}

// A browser is a tab of a real Chromium, which can reach only loopback. It shares no cookies or storage with another.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	path := need.Program(t, "chromium")
	chromium.start.Do(func() { startChromium(path) })
	must(t, chromium.err)
	ctx, closeTab := chromedp.NewContext(chromium.ctx, chromedp.WithNewBrowserContext())
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.desktop()
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}) // tabs are open side by side
	must(t, err)
	return b
}

const desktopWidth, phoneWidth = 1360, 390

func (b browser) desktop() { b.resize(desktopWidth) }
func (b browser) phone()   { b.resize(phoneWidth) }

func (b browser) resize(width int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 760))
	b.until(fmt.Sprintf("innerWidth === %d", width))
}

// evaluate returns the value of a script.
func evaluate[T any](b browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// open loads a page anew, even if only its fragment differs.
func (b browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// until waits for a script to be true.
func (b browser) until(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")); holds { // it fails while a page loads
			return
		}
	}
	page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
	b.t.Fatalf("never true: %s\nthe page (%v):\n%s", script, err, page)
}

// find is a script for the first element that matches a selector and holds a text.
func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find((e) => e.textContent.includes(%q))", selector, text)
}

func (b browser) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(find(selector, text))
	}
}

// press works a control as someone without a mouse would.
func (b browser) press(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("((e) => (e.focus(), document.activeElement === e))(%s)", find(selector, text)))
	b.do(chromedp.KeyEvent("\r"))
}

func (b browser) typeIn(selector, text string) {
	b.t.Helper()
	b.until(find(selector, ""))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// logIn opens an address, and logs in there with a key.
func (b browser) logIn(url, key string) {
	b.t.Helper()
	b.open(url)
	b.typeIn("#key", key+"\r")
	b.until(find("#logout", ""))
}

// point scrolls to an element, moves the mouse onto it, and returns where that is. Nothing may cover the element there.
func (b browser) point(selector, text string) (x, y float64) {
	b.t.Helper()
	b.until(fmt.Sprintf(`((e) => {
		e.scrollIntoView({ block: "center", inline: "center" });
		const box = e.getClientRects()[0];
		window.pointer = [box.x + box.width / 2, box.y + box.height / 2];
		return e.contains(document.elementFromPoint(...pointer));
	})(%s)`, find(selector, text)))
	at := evaluate[[2]float64](b, "pointer")
	b.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
	return at[0], at[1]
}

// click works a control with the mouse.
func (b browser) click(selector, text string) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.point(selector, text)))
}

// doubleClick clicks twice in one place, on whatever is there by the second time.
func (b browser) doubleClick(selector, text string) {
	b.t.Helper()
	x, y := b.point(selector, text)
	b.do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
}

// look requires that nobody's text became markup, that nothing came from elsewhere, and that the page fits the width of
// a desktop and of a phone. It takes the pictures, and leaves the size as it was.
func (b browser) look(name string) {
	b.t.Helper()
	b.until(`!window.injected && !document.querySelector("main img, main b, main script") && !document.querySelector("#problem")?.textContent`)
	b.until(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)
	defer b.resize(evaluate[int64](b, "innerWidth"))
	for suffix, width := range map[string]int64{"": desktopWidth, "-phone": phoneWidth} {
		b.resize(width)
		b.photograph(name + suffix)
		b.until(fmt.Sprintf(`document.documentElement.scrollWidth <= %d /* or else %s overflows sideways */`, width, name))
	}
}

// photograph saves the page in both colour schemes, if -screenshots is given.
func (b browser) photograph(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		must(b.t, err)
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
	}
}
