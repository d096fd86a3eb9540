package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/text/timetext"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

type written struct {
	Count int `json:"written"`
	// For one tuple: itself, and any that had its key before.
	Tuple    *tuples.Tuple `json:"tuple,omitzero"`
	Replaced *tuples.Tuple `json:"replaced,omitzero"`
}

func (a *app) tupleWriteCommand() *cobra.Command {
	var (
		files                          []string
		expires, condition, parameters string
	)
	cmd := &cobra.Command{
		Use:   "write {USER RELATION OBJECT | --file FILE}",
		Short: "Write a tuple, or a file of them",
		Long: "Write a tuple, or a file of them. A tuple takes the place of any with the same user, relation and object,\n" +
			"so writing again is safe, and renews a timed grant. If any row of a file is bad, none is written.",
		Example: `  toolgate tuple write team:eng#member reader server:github
  toolgate tuple write agent:oncall grantee tool:db/restart --expires 90m
  toolgate tuple write --file people.csv`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var shared *tuples.Condition
			switch flags := cmd.Flags(); {
			case flags.Changed("expires"): // even if empty, as from a script's unset variable
				var end time.Time
				end, err = timetext.Future(expires, time.Now())
				shared = tuples.Until(end)
			case flags.Changed("condition") || flags.Changed("context"):
				shared = &tuples.Condition{Name: condition}
				if shared.Context, err = tuples.ParseContext(parameters); condition == "" {
					err = errors.New("--condition needs the name of one of the model's conditions")
				}
			}
			if err != nil {
				return err
			}
			store, m, err := a.storeAndModel(cmd.Context(), "")
			if err != nil {
				return err
			}
			if len(files) > 0 {
				return a.writeFiles(cmd.Context(), store, m, files, shared)
			}
			return a.writeTuple(cmd.Context(), store, m, rowOf(args), shared)
		},
	}
	tupleOrFiles(cmd, &files)
	cmd.Flags().StringVar(&expires, "expires", "", "end the grant `WHEN`: in 90m, in 30d, or at the start of a date (UTC)")
	cmd.Flags().StringVar(&condition, "condition", "", "make the tuple depend on the model's condition of this `NAME`")
	cmd.Flags().StringVar(&parameters, "context", "{}", "the parameters of --condition that the tuple fixes, as a `JSON` object")
	cmd.MarkFlagsMutuallyExclusive("expires", "condition")
	cmd.MarkFlagsMutuallyExclusive("expires", "context")
	return cmd
}

func (a *app) writeTuple(ctx context.Context, store *client.Store, m *model.Model, row *tuples.Row, condition *tuples.Condition) error {
	loader := a.loader(store, m, m.Writable)
	loader.Condition = condition
	t, err := loader.Tuple(row)
	if err != nil {
		return err
	}
	before, err := store.First(ctx, tuples.Filter(t.Key))
	// For a caller who may not even read, the write's own refusal names the role that is needed.
	if refusal, ok := errors.AsType[*client.Error](err); err != nil && (!ok || refusal.Code != "forbidden") {
		return err
	}
	// The gate writes a tuple for each of these, so one without any is likely a slip, and a block on it would miss.
	var unknown error
	if typ, _, _ := tuples.Split(t.Object); store.Gate && slices.Contains([]string{"server", "tool", "prompt"}, typ) {
		unknown = store.Unmentioned(ctx, m, t.Object)
	}
	if denies := t.Relation == model.Blocked || t.Relation == "suspended"; unknown == nil && store.Gate && denies && strings.HasPrefix(t.User, "agent:") {
		unknown = store.Misspelt(ctx, m, t.User)
	}
	if err := store.Put(ctx, m, []tuples.Tuple{t}, func(int) {}); err != nil {
		return err
	}
	switch {
	case unknown != nil:
		a.note("note: until now, %v", unknown)
	case before != nil && before.Condition.Equal(t.Condition):
		a.note("note: it was there already")
	case before != nil:
		a.note("note: it replaces %s", before.Describe())
	}
	return a.print(written{Count: 1, Tuple: &t, Replaced: before}, "wrote %s", t.Describe())
}

func (a *app) writeFiles(ctx context.Context, store *client.Store, m *model.Model, files []string, condition *tuples.Condition) error {
	all, err := a.load(store, m, condition, files)
	if err != nil {
		return err
	}
	progress := a.progress(len(all))
	if err := store.Put(ctx, m, all, progress.add); err != nil {
		return progress.stopped(err)
	}
	return a.print(written{Count: len(all)}, "wrote %s", term.Count(len(all), "tuple"))
}
