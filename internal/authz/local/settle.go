package local

import (
	"context"
	"sync"
	"time"
)

// settleRetry is how long the settler waits after a failure.
const settleRetry = 10 * time.Second

// A settler runs [storage.DB.Settle] in the background: after each large apply, and at the start for one that was cut short.
// Nothing depends on it but speed.
type settler struct {
	// due holds a token when there may be a backlog.
	due  chan struct{}
	stop func()
}

func (s *settler) start(l *Backend) {
	ctx, cancel := context.WithCancel(context.Background())
	s.due = make(chan struct{}, 1)
	var running sync.WaitGroup
	running.Go(func() { s.run(ctx, l) })
	s.stop = func() { cancel(); running.Wait() }
}

func (s *settler) wake() {
	select {
	case s.due <- struct{}{}:
	default:
	}
}

func (s *settler) run(ctx context.Context, l *Backend) {
	var retry <-chan time.Time
	for {
		select {
		case <-s.due:
		case <-retry:
		case <-ctx.Done():
			return
		}
		if err := l.db.Settle(ctx); err != nil && ctx.Err() == nil {
			l.Log.Warn("cannot finish storing a large apply, which is in force all the same", "error", err)
			retry = time.After(settleRetry)
		}
	}
}
