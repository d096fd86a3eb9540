package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
)

const (
	// watchInterval is how often the gate is asked what waits, and watchTimeout how long it may take over one call.
	watchInterval, watchTimeout = 200 * time.Millisecond, 10 * time.Second
	// promptDelay is how long a question must be on screen, with the keyboard still, before a key answers it.
	// That is longer than a person takes to notice a new question, and than a held key takes to repeat.
	promptDelay = 750 * time.Millisecond
)

// answerKeys has the key for each choice.
var answerKeys = map[string]byte{approval.Deny: 'd', approval.Once: 'o', approval.AsAsked: 'y', approval.Hour: 'h', approval.Always: 'a'}

func (a *app) approvalWatchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch",
		Short: "Show requests as they come, and answer each with one key",
		Long: "Show requests as they come, oldest first, and answer each with one key, with no Enter.\n\n" +
			"The keys are d to deny, o for once, y for as long as was asked, h for an hour, a for always, s to skip and q to quit.\n" +
			"A request takes only the keys that it lists, and only once its prompt shows.",
		Example: "  toolgate approval watch",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.watchApprovals(cmd) },
	}
}

func (a *app) watchApprovals(cmd *cobra.Command) error {
	me, err := a.identify(cmd)
	if err != nil {
		return err
	}
	var list service.ApprovalList
	if me.Person {
		if err := a.asPerson(cmd.Context(), http.MethodGet, "/admin/approvals", nil, &list); err != nil {
			return err
		}
	}
	if !list.MayAnswer {
		return a.cannotAnswer(cmd, me, "", commandAsTyped())
	}
	in, _ := a.stdin.(*os.File)
	if a.json || in == nil || !term.Is(in) || !term.Is(a.stdout) {
		return errors.New("watch needs a terminal, and prints no JSON: in a script, use `toolgate approval list --json`, and then `toolgate approval allow ID` or `toolgate approval deny ID`")
	}
	w := &watcher{app: a, keys: keyboard(in.Fd()), skipped: map[string]bool{}}
	restore, err := w.keys.takeKeys(a.stdout)
	if err != nil {
		return err
	}
	defer restore()
	defer w.closePrompt()
	w.say("Watching for requests that %s may answer. Press q to quit.", me.Principal)
	if err := w.run(cmd.Context()); cmd.Context().Err() == nil {
		return err
	}
	return nil
}

// A watcher puts requests to a person, one at a time. It does one thing after another, so the question cannot change between a key and its answer.
type watcher struct {
	*app
	keys keyboard
	// gate is nil while the gate must be found again, as its port may differ after a restart.
	gate        *client.Client
	unreachable bool
	skipped     map[string]bool

	// shown is the question on screen, or nil. A key answers it only while prompting is set.
	shown     *approval.Question
	prompting bool
	// stillSince is when the screen or the keyboard last changed.
	stillSince time.Time
}

func (w *watcher) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := w.refresh(ctx); err != nil {
			return err
		}
		key, came, err := w.keys.read(watchInterval)
		switch {
		case err != nil || key == 'q':
			return err
		case came && w.prompting:
			w.take(ctx, key)
		case came:
			w.stillSince = time.Now()
		case w.shown != nil && !w.prompting && !w.unreachable && time.Since(w.stillSince) >= promptDelay:
			fmt.Fprint(w.stdout, keysPrompt(w.shown))
			w.prompting = true
		}
	}
	return nil
}

// refresh brings the screen up to date with the queue. It fails only if the gate refuses the key.
func (w *watcher) refresh(ctx context.Context) error {
	var list service.ApprovalList
	switch err := w.call(ctx, http.MethodGet, "/admin/approvals", nil, &list); {
	case ctx.Err() != nil:
		return ctx.Err()
	case refusedWith(err, http.StatusUnauthorized):
		return errors.New("your key has expired or was revoked: an admin makes another with `toolgate key create user:NAME`")
	case refusedWith(err, http.StatusForbidden):
		return err
	case err != nil:
		if !w.unreachable {
			w.say("Still trying, since the gate gives no list: %v", err)
		}
		w.unreachable = true
		return nil
	case w.unreachable:
		w.say("The gate is back.")
		w.unreachable, w.shown = false, nil
	}
	if !list.MayAnswer {
		return errors.New("you may no longer answer any request: ask an admin to make you an owner or approver again")
	}
	waits := map[string]bool{}
	for _, q := range list.Approvals {
		waits[q.ID] = true
	}
	maps.DeleteFunc(w.skipped, func(id string, _ bool) bool { return !waits[id] })
	if q := w.shown; q != nil && !waits[q.ID] {
		w.shown = nil
		var status approval.Status
		if err := w.call(ctx, http.MethodGet, approvalPath(q.ID), nil, &status); err == nil && status.Outcome != "" {
			w.say("%s no longer waits. %s", q.ID, fateText(&status))
		} else {
			w.say("%s no longer waits for you.", q.ID)
		}
	}
	if next := slices.IndexFunc(list.Approvals, func(q *approval.Question) bool { return !w.skipped[q.ID] }); w.shown == nil && next >= 0 {
		return w.show(list.Approvals[next])
	}
	return nil
}

// show rings the bell and puts a question on screen. What the gate says comes last, so that no arguments can scroll it away.
func (w *watcher) show(q *approval.Question) error {
	written := askersText(q, w.columns())
	if strings.Count(written, "\n") > 3 {
		written += questionHeading(q)
	}
	text := "\a\n" + questionHeading(q) + written + grantsText(q)
	for _, choice := range q.Choices {
		text += term.Text(fmt.Sprintf("  %c  %s", answerKeys[choice.Answer], choice.Effect)) + "\n"
	}
	err := w.write(text)
	w.shown, w.stillSince = q, time.Now()
	return err
}

func keysPrompt(q *approval.Question) string {
	var keys []string
	for _, choice := range q.Choices {
		keys = append(keys, fmt.Sprintf("%c %s", answerKeys[choice.Answer], choice.Answer))
	}
	return term.Text(fmt.Sprintf("Answer %s [%s, s skip, q quit]: ", q.ID, strings.Join(keys, ", ")))
}

// take acts on input that came at the prompt. Any but a listed key takes the prompt away until the keyboard is still again.
func (w *watcher) take(ctx context.Context, key byte) {
	q := w.shown
	chosen := slices.IndexFunc(q.Choices, func(c approval.Choice) bool { return key != 0 && answerKeys[c.Answer] == key })
	switch {
	case key == 's':
		w.skipped[q.ID], w.shown = true, nil
		w.say("Skipped %s. It still waits, and `toolgate approval list` shows it.", q.ID)
	case chosen < 0:
		fmt.Fprint(w.stdout, "\r\x1b[K") // erasing the line keeps stray input from scrolling the question away
		w.prompting, w.stillSince = false, time.Now()
	default:
		fmt.Fprint(w.stdout, term.Text(q.Choices[chosen].Answer))
		w.closePrompt()
		w.answer(ctx, q.ID, approval.Chosen(q.Choices[chosen].Answer))
	}
}

func (w *watcher) answer(ctx context.Context, id string, a approval.Answer) {
	var outcome approval.Outcome
	if err := w.call(ctx, http.MethodPost, approvalPath(id), service.ApprovalAnswer{Allow: &a.Allow, Always: a.Always, Expires: a.Expires}, &outcome); err != nil {
		w.say("The answer to %s failed: %v", id, err)
		return
	}
	w.shown = nil
	fmt.Fprint(w.stdout, outcomeText(&outcome))
}

func (w *watcher) call(ctx context.Context, method, path string, in, out any) (err error) {
	if w.gate == nil {
		if w.gate, err = w.personClient(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	if err = w.gate.Call(ctx, method, path, in, out); err != nil {
		w.gate.HTTP.CloseIdleConnections()
		w.gate = nil
	}
	return err
}

// say prints a line, in place of any prompt.
func (w *watcher) say(format string, args ...any) {
	w.closePrompt()
	fmt.Fprintln(w.stdout, term.Text(fmt.Sprintf(format, args...)))
}

func (w *watcher) closePrompt() {
	if w.prompting {
		fmt.Fprintln(w.stdout)
	}
	w.prompting, w.stillSince = false, time.Now()
}
