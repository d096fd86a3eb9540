package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/model"
)

func (a *app) storeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "store",
		Short: "Manage the stores that hold models and tuples",
		Example: `  toolgate store list
  export FGA_STORE_ID=$(toolgate store create billing --model billing.fga)`,
	}
	cmd.AddCommand(a.storeListCommand(), a.storeCreateCommand(), a.storeImportCommand())
	return cmd
}

func (a *app) storeListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the stores, and mark the gate's and the imported ones",
		Example: "  toolgate store list\n  toolgate store list --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, err := a.client()
			if err != nil {
				return err
			}
			stores, err := server.Stores(cmd.Context())
			if err != nil {
				return err
			}
			return a.report(stores, func() error {
				table := term.NewTable(a.stdout, "ID", "NAME", "CREATED", "NOTE")
				for _, store := range stores {
					table.Row(store.ID, store.Name, store.Created.UTC().Format(time.RFC3339), storeNote(store))
				}
				return table.Flush()
			})
		},
	}
}

func storeNote(store client.StoreInfo) string {
	switch {
	case store.Gate:
		return "the gate's"
	case store.Import == nil:
		return ""
	case store.Import.State == authz.ImportUnfinished:
		return "answers nothing until its import from " + store.Import.From + " has caught up"
	case store.Import.State == authz.ImportCaughtUp:
		return "a copy from " + store.Import.From + ", as fresh as its last import"
	}
	return "imported, and since written to here"
}

func (a *app) storeCreateCommand() *cobra.Command {
	var modelFile string
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a store, and print its id",
		Long: "Make a store, and print its id. Other commands work on it when FGA_STORE_ID holds that id.\n" +
			"Exit status 1 means that a test beside the model failed, and no store was made.",
		Example: `  toolgate store create billing
  export FGA_STORE_ID=$(toolgate store create billing --model billing.fga)`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var first *model.Model
			if cmd.Flags().Changed("model") {
				if first, err = a.testedModel(cmd.Context(), modelFile); err != nil {
					return err
				}
			}
			return a.createStore(cmd.Context(), args[0], first)
		},
	}
	cmd.Flags().StringVar(&modelFile, "model", "", "test the model in `FILE`, and write it to the new store")
	return cmd
}

// createStore makes a store with a first model, unless that is nil.
func (a *app) createStore(ctx context.Context, name string, first *model.Model) error {
	server, err := a.client()
	if err != nil {
		return err
	}
	var made struct {
		client.StoreInfo
		ModelID string `json:"authorization_model_id,omitzero"`
	}
	if made.StoreInfo, err = server.CreateStore(ctx, name); err != nil {
		return err
	}
	if first != nil {
		store, err := server.StoreByID(ctx, made.ID)
		if err == nil {
			made.ModelID, err = store.PutModel(ctx, first, true) // a new store has no tuples to void
		}
		if err != nil {
			return fmt.Errorf("store %s was made without its model (%w): write one with `FGA_STORE_ID=%[1]s toolgate model write FILE`", made.ID, err)
		}
	}
	return a.print(made, "%s", made.ID)
}
