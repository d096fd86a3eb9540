package storeimport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// A follower reads the changelog every busyPoll while that has recent changes, and else every idlePoll.
	busyPoll = 200 * time.Millisecond
	idlePoll = time.Second
	// It looks at the models and assertions every modelsEvery, and compares all tuples every compareEvery.
	// But after reading all of either, it rests for restFactor times as long as that took.
	modelsEvery  = 3 * time.Second
	compareEvery = time.Minute
	restFactor   = 20

	maxRetryWait  = 5 * time.Second
	targetTimeout = 2 * time.Minute
	// maxStale is how often the last pass starts again because a batch came between.
	maxStale   = 5
	maxLeftOut = 20
)

// progress is what a rerun needs in order to resume. The server stores it with each batch, so its field names are part of the database's format.
type progress struct {
	// Cursor is where the first read of the tuples goes on, until it has Copied them all.
	Cursor string `json:"cursor,omitzero"`
	Copied bool   `json:"copied,omitzero"`
	// Token is where the changelog is read from. While it is empty, Since is.
	Token string    `json:"token,omitzero"`
	Since time.Time `json:"since,omitzero"`
	// Through is the latest time of an applied change, and Compared the end of the last comparison. Like Since, they are by the source's clock.
	Through  time.Time `json:"through,omitzero"`
	Compared time.Time `json:"compared,omitzero"`
}

// A store is the import of one store. One goroutine works on it.
type store struct {
	*Importer
	id     string
	source *fgaclient.Client
	// result is written under the importer's lock, by [store.report].
	result Result

	// revision is that of the last batch, or zero until this importer has written one.
	revision uint64
	ready    bool
	progress progress
	// models has the ids of the models that are here, each with a hash of the assertions last sent for it.
	models map[string]uint64

	// window is the last read of the changelog, less what has settled.
	window window
	// doubts are the tuples that the next batch takes from the source's Read, whatever the changelog says.
	doubts                map[tuples.Key]bool
	modelsDue, compareDue time.Time
	sample                sample
	// changesBeforeComparing is how many changes were applied when the last comparison began.
	changesBeforeComparing int
}

func (im *Importer) newStore(id string) *store {
	s := &store{Importer: im, id: id, source: im.source.WithStore(id), result: Result{ID: id, Status: Copying}}
	im.mu.Lock()
	defer im.mu.Unlock()
	im.stores = append(im.stores, s)
	return s
}

func (s *store) report(change func(*Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.result)
}

func (s *store) note(format string, args ...any) {
	name := s.id
	if s.result.Name != "" {
		name = fmt.Sprintf("%s (%.64s)", s.id, s.result.Name)
	}
	s.Note("store %s: %s", name, fmt.Sprintf(format, args...))
}

// leaveOut says, once, that something of the source's is not copied.
func (s *store) leaveOut(what string, why error) {
	if len(s.result.LeftOut) < maxLeftOut && !slices.Contains(s.result.LeftOut, what) {
		s.report(func(r *Result) { r.LeftOut = append(r.LeftOut, what) })
		s.note("left out %s: %v", what, why)
	}
}

// run imports the store, and leaves the outcome in its result.
func (s *store) run(ctx, following context.Context) {
	err := s.followThroughOutages(following)
	if err == nil {
		err = s.finish(ctx)
	}
	status := Failed
	switch {
	case err == nil && s.result.Changes > s.changesBeforeComparing:
		status, err = StillChanging, errors.New("the source is still being written to, and no later change will arrive here: before a cut-over, pause the writes and run this again")
	case err == nil && len(s.result.Differences) > 0:
		status = Differs
	case err == nil:
		if status = Imported; !s.progress.Through.IsZero() {
			s.note("its last change at the source was at %s; no later one will arrive here", s.progress.Through.UTC().Format(time.RFC3339))
		}
	case is[refusal](err):
		status = Refused
	case errors.Is(err, errNotAtSource) && (s.revision != 0 || s.earlier[s.id] != nil):
		status, err = DeletedAtSource, errors.New("it was deleted at the source, and is left here as it was: delete it here too if it is not needed")
	case ctx.Err() != nil:
		err = errors.New("interrupted: run this again to resume")
	case is[outage](err):
		err = fmt.Errorf("%w; run this again to resume", err)
	}
	s.report(func(r *Result) {
		if r.Status = status; err != nil {
			r.Error = err.Error()
		}
	})
	if err != nil {
		s.note("%v", err)
	}
}

// followThroughOutages returns nil when ctx ends. After an outage it goes on as a rerun would, from what the server has stored.
func (s *store) followThroughOutages(ctx context.Context) error {
	var said string
	for wait := busyPoll; ctx.Err() == nil; wait = min(2*wait, maxRetryWait) {
		err := s.sync(ctx)
		if err == nil {
			s.note("caught up with %s and %s, and following its changes", term.Count(s.result.Tuples, "tuple"), term.Count(s.result.Models, "model"))
			said, wait = "", busyPoll
			err = s.follow(ctx)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, errStale):
		case !is[outage](err):
			return err
		case err.Error() != said:
			said = err.Error()
			s.note("%s; trying again", said)
		}
		_ = sleep(ctx, wait) // the loop's condition sees the error
	}
	return nil
}

// finish is the last pass, and the only one of an import that does not follow.
func (s *store) finish(ctx context.Context) error {
	err := s.sync(ctx)
	for tries := 0; errors.Is(err, errStale) && tries < maxStale; tries++ {
		err = s.sync(ctx)
	}
	if err == nil {
		err = s.compareChecks(ctx)
	}
	if err == nil {
		err = s.catchUp(ctx)
	}
	return err
}

// sync brings the store from wherever it stands to an exact copy that takes queries.
func (s *store) sync(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	if s.progress.Copied {
		// Revocations come first, since the store may be answering queries.
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	if err := s.copyModels(ctx); err != nil {
		return err
	}
	if !s.progress.Copied {
		if err := s.copyTuples(ctx); err != nil {
			return err
		}
	}
	return s.compare(ctx)
}

// follow applies the source's changes until an error, or the end of ctx.
func (s *store) follow(ctx context.Context) (err error) {
	for described := time.Now(); err == nil; {
		s.report(func(r *Result) { r.Status = Following })
		wait := idlePoll
		if len(s.window.changes) > 0 {
			wait = busyPoll
		}
		if err = sleep(ctx, wait); err == nil {
			err = s.catchUp(ctx)
		}
		if err == nil && time.Since(described) >= modelsEvery {
			if err = s.checkUnchanged(ctx); err == nil {
				err = s.followModels(ctx)
			}
			described = time.Now()
		}
		if err == nil && time.Now().After(s.compareDue) {
			err = s.compare(ctx)
		}
	}
	return err
}

// checkUnchanged returns errStale if the store is no longer as the last batch left it, as after a restore.
func (s *store) checkUnchanged(ctx context.Context) error {
	_, here, err := s.describe(ctx)
	if err == nil && here.Revision != s.revision {
		return errStale
	}
	return err
}

// nextDue returns when to repeat a task that has just ended.
func nextDue(began time.Time, every time.Duration) time.Time {
	return time.Now().Add(max(every, restFactor*time.Since(began)))
}

// describe returns the store as each side has it, or why this importer must not go on. A store that is yet to be made here has the zero state.
func (s *store) describe(ctx context.Context) (there authz.StoreInfo, here authz.ImportState, err error) {
	if there, err = s.source.Describe(ctx); err != nil {
		return there, here, fromSource(err)
	}
	s.report(func(r *Result) { r.Name = there.Name })
	switch err = s.call(ctx, http.MethodGet, "", nil, &here); {
	case errors.Is(err, errNotHere) && s.revision == 0:
		err = nil
	case err != nil:
	case !here.Created.Equal(there.Created):
		err = refusal{errOtherStore}
	case s.revision != 0 && here.Run != s.runID && here.Revision > s.revision: // an earlier batch has come back with a restore
		err = refusal{errTakenOver}
	}
	return there, here, err
}

// open creates the store, or takes its import over from where that stands.
func (s *store) open(ctx context.Context) error {
	there, here, err := s.describe(ctx)
	if err != nil {
		return err
	}
	s.ready, s.progress, s.window, s.doubts, s.models = here.Ready(), progress{}, window{}, map[tuples.Key]bool{}, map[string]uint64{}
	for _, id := range here.Models {
		s.models[id] = 0
	}
	if here.Revision == 0 {
		err = s.startChangelog(ctx)
	} else if err = json.Unmarshal(here.Progress, &s.progress); err != nil {
		err = fmt.Errorf("its progress cannot be read (%w): delete it here, and import it again", err)
	}
	if err != nil {
		return err
	}
	if s.revision == 0 && here.Revision != 0 {
		s.note("resuming the import from %s, which has brought %s", here.From, term.Count(here.Tuples, "tuple"))
	}
	return s.writeAfter(ctx, here.Revision, authz.ImportBatch{Name: there.Name, Created: there.Created})
}

// write sends a batch, with the progress as it is once the batch is applied. After an error, only [store.open] makes the two sides agree on that again.
func (s *store) write(ctx context.Context, b authz.ImportBatch) error {
	return s.writeAfter(ctx, s.revision, b)
}

func (s *store) writeAfter(ctx context.Context, revision uint64, b authz.ImportBatch) (err error) {
	b.Revision, b.From, b.Run, b.Ready = revision, s.Source.URL, s.runID, s.ready
	if b.Progress, err = json.Marshal(s.progress); err != nil {
		return err
	}
	var after authz.ImportState
	if err := s.call(ctx, http.MethodPost, "", b, &after); err != nil {
		return err
	}
	s.revision = after.Revision
	for id := range b.Models {
		if _, held := s.models[id]; !held {
			s.models[id] = 0
		}
	}
	s.report(func(r *Result) { r.Tuples, r.Models = after.Tuples, len(s.models) })
	return nil
}

// call makes a request to one of the store's import endpoints.
func (s *store) call(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, targetTimeout)
	defer cancel()
	return fromTarget(s.Target.Call(ctx, method, "/admin/imports/"+url.PathEscape(s.id)+path, in, out))
}
