package deploy

import (
	"database/sql"
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// toRevoke is the grant that a healthy replica revokes while another holds the write lock.
const toRevoke = "agent:ci member team:eng"

// onBothRoutes runs a test on a new database that replicas reach directly, and on one behind PgBouncer.
// The two mostly wait, so they share one place among the parallel tests.
func onBothRoutes(t *testing.T, test func(t *testing.T, direct, database string)) {
	t.Parallel()
	first, second := need.Postgres(t), need.Postgres(t)
	pooled := throughPgBouncer(t, second)
	var running sync.WaitGroup
	running.Go(func() { t.Run("direct", func(t *testing.T) { test(t, first, first) }) })
	running.Go(func() { t.Run("pgbouncer", func(t *testing.T) { test(t, second, pooled) }) })
	running.Wait()
}

// restartAndRevoke requires that a replica can start and write.
func (r *replica) restartAndRevoke() {
	r.t.Helper()
	r.kill()
	start(r)
	check(r.t, r.revoke(toRevoke))
}

// freezeAt calls begin, and stops the replica's process once it has sent a statement that the obstacle's locks hold up.
func (r *replica) freezeAt(database, obstacle string, begin func()) (thaw func()) {
	r.t.Helper()
	db, err := sql.Open("pgx", database)
	check(r.t, err)
	defer db.Close()
	tx, err := db.Begin()
	check(r.t, err)
	_, err = tx.Exec(obstacle)
	check(r.t, err)
	begin()
	testkit.Eventually(r.t, "the replica meets the obstacle", func() (met bool) {
		// A wait for the advisory lock is only one replica's for another.
		check(r.t, db.QueryRow(`SELECT count(*) > 0 FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock' AND wait_event <> 'advisory'`).Scan(&met))
		return met
	})
	check(r.t, r.process.Process.Signal(syscall.SIGSTOP))
	_, err = syscall.Wait4(r.process.Process.Pid, nil, syscall.WUNTRACED, nil) // its threads run on until one has taken the signal
	check(r.t, err)
	check(r.t, tx.Rollback())
	return func() { check(r.t, r.process.Process.Signal(syscall.SIGCONT)) }
}

func TestAReplicaThatFallsSilentInsideAnInsertLosesTheLock(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, _, database string) {
		const lost = "user:lost member team:eng"
		link := testkit.NewLink(t, database)
		silent, healthy := newReplica(t, link.URL, ""), newReplica(t, database, "")
		start(silent, healthy)
		check(t, healthy.grant(toRevoke))

		link.FallSilentAt("user:lost")
		outcome := make(chan error, 1)
		go func() { outcome <- silent.grant(lost) }()
		testkit.Eventually(t, "the link is silent", link.Silent)
		healthy.restartAndRevoke()

		link.Mend()
		if err := <-outcome; statusOf(err) != http.StatusServiceUnavailable {
			t.Errorf("the write that lost the lock: %v", err)
		}
		testkit.Eventually(t, "the replica recovers", silent.healthy)
		silent.answers(false, toRevoke)
		silent.answers(false, lost)
	})
}

func TestAReplicaThatFreezesInsideALargeWriteLosesTheLock(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, direct, database string) {
		frozen, healthy := newReplica(t, database, ""), newReplica(t, database, "")
		start(frozen, healthy)
		check(t, healthy.grant(toRevoke))
		backup := filepath.Join(t.TempDir(), "toolgate.backup")
		healthy.run("backup " + backup)
		large := service.Apply{Source: "large", Tuples: servertest.Tuples(members("team:large", 50_000)...)}

		for name, write := range map[string]func() error{
			"apply": func() error {
				return frozen.at.Load().Call(t.Context(), http.MethodPost, "/admin/tuples/apply", large, nil)
			},
			"restore": frozen.command("restore", "--force", backup).Run,
		} {
			check(t, healthy.grant(toRevoke))
			outcome := make(chan error, 1)
			thaw := frozen.freezeAt(direct, "LOCK TABLE claims, backlog IN SHARE MODE", func() { go func() { outcome <- write() }() })
			healthy.restartAndRevoke()

			if thaw(); <-outcome == nil {
				t.Errorf("the %s lost the lock, and was acknowledged", name)
			}
			testkit.Eventually(t, "the replica recovers", frozen.healthy)
			frozen.answers(false, toRevoke)
			frozen.answers(false, "user:0 member team:large")
		}
	})
}

func TestAReplicaThatDiesWhileStoringAnAppliedBacklogLosesNothing(t *testing.T) {
	t.Parallel()
	const revoked = "user:7 member team:large"
	database := need.Postgres(t)
	dying, healthy := newReplica(t, database, ""), newReplica(t, database, "")
	start(dying, healthy)
	large := service.Apply{Source: "large", Tuples: servertest.Tuples(members("team:large", 20_000)...)}
	dying.freezeAt(database, "LOCK TABLE claims IN SHARE MODE", func() {
		check(t, dying.at.Load().Call(t.Context(), http.MethodPost, "/admin/tuples/apply", large, nil))
	})
	dying.kill()
	check(t, healthy.revoke(revoked))
	start(dying)
	for _, r := range []*replica{dying, healthy} {
		r.answers(false, revoked)
		r.answers(true, "user:0 member team:large")
		r.answers(true, "user:19999 member team:large")
	}
}

func TestAReplicaThatFreezesInsideAMigrationLosesTheLock(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, direct, database string) {
		frozen, healthy := newReplica(t, database, ""), newReplica(t, database, "")
		thaw := frozen.freezeAt(direct, "CREATE TABLE changes ()", frozen.launch)
		start(healthy)
		check(t, healthy.grant(toRevoke))

		thaw()
		<-frozen.ended
		start(frozen)
		frozen.answers(true, toRevoke)
	})
}
