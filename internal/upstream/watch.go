// This file keeps the catalog up to date with what a server offers the gate itself.

package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/clock"
	"github.com/toolgate/toolgate/internal/wire"
)

const (
	// pollInterval is how soon a change is noticed that the server did not announce.
	pollInterval = time.Minute
	// refreshPause lets a burst of change notifications cause only one reading.
	refreshPause = 100 * time.Millisecond
	// linger is how long the process that gave the catalog stays, in case it adds to its lists just after its start.
	linger = time.Second
	// A process is started to read the catalog again at most once in restartPause, after a burst of restartBurst.
	restartPause, restartBurst = 10 * time.Second, 3
)

// Refresh has [Server.Watch] read the catalog now, as after a first login.
func (s *Server) Refresh() { signal(s.refresh) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// readsOnDemand reports whether the gate's own session would be a process that no caller uses, and so ends once it has given the catalog.
func (s *Server) readsOnDemand() bool { return s.config.URL == "" && !s.config.Shared }

// RefreshIfStale has the catalog read again if no session keeps it up to date, and it is older than a minute.
func (s *Server) RefreshIfStale() {
	if s.readsOnDemand() && time.Since(time.Unix(0, s.readAt.Load())) > pollInterval && s.Status().State != Starting {
		s.readAt.Store(time.Now().UnixNano())
		s.Refresh()
	}
}

// Watch calls declare with all that the server offers, at first and after each change, until the server closes.
// It uses a session of the gate's own for that, and starts it again when it fails.
func (s *Server) Watch(declare func(catalog.Declaration) error) {
	var wait backoff
	restarts := rate.NewLimiter(rate.Every(restartPause), restartBurst)
	for {
		start := time.Now()
		err := s.follow(declare)
		if s.open.Err() != nil {
			return
		}
		if err != nil {
			s.report(err)
		}
		var retry <-chan time.Time
		if err != nil || !s.readsOnDemand() {
			retry = time.After(wait.after(s, start))
		}
		select {
		case <-retry:
		case <-s.refresh:
			if clock.Sleep(s.open, refreshPause) && retry == nil {
				_ = restarts.Wait(s.open) // it fails only if the server closes
			}
		case <-s.open.Done():
		}
	}
}

// ReadOnce returns all that the server offers now, but for a list that is slow to come.
func (s *Server) ReadOnce(ctx context.Context) (catalog.Declaration, error) {
	entry, err := s.acquire(ctx, poolKey{}, forever)
	if err != nil {
		return catalog.Declaration{}, err
	}
	defer s.release(entry)
	d, _, err := entry.session.settledDeclaration(ctx)
	return d, err
}

// follow reads the catalog for as long as one session lasts. It returns nil if that was only replaced, or is no longer needed.
func (s *Server) follow(declare func(catalog.Declaration) error) error {
	entry, err := s.acquire(s.open, poolKey{}, forever)
	if err != nil {
		return err
	}
	defer s.release(entry)
	ctx, cancel := entry.whilePooled(s.open)
	defer cancel()
	x, wait := entry.session, pollInterval
	if s.readsOnDemand() {
		defer s.replace(entry)
		wait = linger
	}
	if x.modern {
		go x.listenForChanges(ctx)
	}
	for ctx.Err() == nil {
		d, late, err := x.settledDeclaration(ctx)
		if err != nil && ctx.Err() != nil {
			break
		}
		if err != nil {
			// A shared session holds callers' state, so it is not replaced for one failed list.
			if !s.config.Shared || s.stateless() || errors.Is(err, errNotRun) {
				s.replace(entry)
			}
			return err
		}
		if s.config.Shared {
			entry.shared.NoteTools(s.config.Name, d)
		}
		if err := s.declareAndReport(declare, d); err != nil {
			return err
		}
		if late != nil && s.awaitLate(late) {
			if err := declare(s.sideLists.addTo(d)); err != nil {
				return err
			}
		}
		select {
		case <-s.refresh:
			clock.Sleep(ctx, refreshPause)
			continue
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if s.readsOnDemand() {
			return nil
		}
	}
	if err := x.failure(); x.ctx.Err() != nil && !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// declareAndReport gives callers the catalog, and then reports that the server is up.
func (s *Server) declareAndReport(declare func(catalog.Declaration) error, d catalog.Declaration) error {
	s.declaring.Store(true)
	defer s.declaring.Store(false)
	if err := declare(d); err != nil {
		return err
	}
	s.readAt.Store(time.Now().UnixNano())
	s.report(nil)
	return nil
}

// awaitLate waits for slow side lists, and reports false if a refresh is asked for first.
func (s *Server) awaitLate(late <-chan struct{}) bool {
	select {
	case <-late:
		return true
	case <-s.refresh:
		s.Refresh()
		return false
	}
}

// listenForChanges subscribes to a modern server's list changes. After a break it has the catalog read again, since a change may have been missed.
func (x *session) listenForChanges(ctx context.Context) {
	var filter wire.Object
	for _, capability := range []string{"tools", "prompts", "resources"} {
		if x.capabilities.Object(capability).Get("listChanged").Kind() == 't' {
			filter = filter.Set(capability+"ListChanged", jsontext.Value("true"))
		}
	}
	for wait := backoff(0); filter != nil; {
		start, acknowledged := time.Now(), false
		err := x.listen(ctx, x.entry.key.owner, filter, func(*wire.Message) {
			acknowledged = true
			x.listsChanged()
		})
		if _, refused := errors.AsType[*wire.Error](err); refused || !clock.Sleep(ctx, wait.after(x.server, start)) {
			return
		}
		if acknowledged {
			x.listsChanged() // the server may be down, or back with other tools
		}
	}
}
