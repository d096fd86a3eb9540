package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/text/timetext"
)

func (a *app) keyCommand() *cobra.Command {
	command := &cobra.Command{Use: "key", Short: "Make, list and revoke API keys", Example: "  toolgate key create agent:ci"}
	command.AddCommand(a.keyCreateCommand(), a.keyListCommand(), a.revokeCommand("key"), a.keyHashCommand())
	return command
}

func (a *app) keyCreateCommand() *cobra.Command {
	var request service.KeyRequest
	command := &cobra.Command{
		Use:   "create PRINCIPAL",
		Short: "Make a key and print it, this once",
		Example: `  toolgate key create agent:ci --expires 30d
  toolgate key create agent:claude --for alice
  toolgate key create agent:claude --answers-for alice
  toolgate key create user:alice --role auditor
  toolgate key create agent:billing --role checker --store 01JB8Z4T6W9Q2M5X7C3V0N1K8D
  toolgate key create agent:alice/notes    # with alice's own key`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Principal = args[0]
			return a.mint(cmd, "/admin/keys", request)
		},
	}
	command.Flags().StringVar(&request.For, "for", "", "the `USER` that the agent acts for, or 'user:*' for whomever X-User-Id names")
	command.Flags().StringVar(&request.AnswersFor, "answers-for", "", "the `PERSON` at the agent's client, who is asked there about its requests")
	command.Flags().Func("role", "open the admin port as `ROLE`: admin, auditor, checker, writer, issuer or offboarder", func(role string) error {
		if request.Role != "" {
			return errors.New("a key has one role: for a service that writes and checks, give --role admin --store ID")
		}
		request.Role = identity.Role(role)
		return nil
	})
	command.Flags().StringVar(&request.Store, "store", "", "hold the role to the store with this `ID`")
	expiresFlag(command, &request.Expires, "no end")
	return command
}

func expiresFlag(command *cobra.Command, end *time.Time, byDefault string) {
	command.Flags().Func("expires", "`WHEN` it ends: 90m, 30d or a date (default: "+byDefault+")", func(text string) (err error) {
		*end, err = timetext.Future(text, time.Now())
		return err
	})
}

// mint prints nothing but the secret on stdout, so that a shell can capture it.
func (a *app) mint(cmd *cobra.Command, path string, request any) error {
	// An unset shell variable must not make a credential that is less limited than was meant.
	if cmd.Flags().Changed("for") && cmd.Flags().Lookup("for").Value.String() == "" {
		return errors.New("--for is empty: name a user, or leave it out for an agent that acts alone")
	}
	if cmd.Flags().Changed("store") && cmd.Flags().Lookup("store").Value.String() == "" {
		return errors.New("--store is empty: give a store's id, or leave it out for a role on every store")
	}
	var made service.NewKey
	if err := a.admin(cmd, http.MethodPost, path, request, &made); err != nil {
		return err
	}
	return a.report(made, func() error {
		a.note("Made %s. It is not shown again.", &made.Key)
		if made.Own {
			a.note("It gets what both it and you are granted. A server's owner grants it with `%s`.", term.Command("toolgate", "tuple", "write", made.Principal, "reader", "server:NAME"))
		}
		return a.write(made.Secret + "\n")
	})
}

func (a *app) keyListCommand() *cobra.Command {
	filter := url.Values{}
	command := &cobra.Command{
		Use:     "list [PRINCIPAL]",
		Short:   "List keys and task tokens, without their secrets",
		Long:    "List keys and task tokens, without their secrets. With PRINCIPAL, list their own and those that act or answer for them.",
		Example: "  toolgate key list --json\n  toolgate key list user:alice\n  toolgate key list --role admin",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter["principal"] = args
			var list service.KeyList
			if err := a.admin(cmd, http.MethodGet, "/admin/keys?"+filter.Encode(), nil, &list); err != nil {
				return err
			}
			return a.report(list, func() error {
				table := term.NewTable(a.stdout, "ID", "PRINCIPAL", "FOR", "ANSWERS FOR", "ROLE", "STORE", "EXPIRES", "MADE BY", "TASK")
				for _, k := range list.Keys {
					var expires string
					if !k.Expires.IsZero() {
						expires = k.Expires.UTC().Format(time.RFC3339)
					}
					table.Row(k.ID, k.Principal, k.For, k.AnswersFor, string(k.Role), k.Store, expires, k.By, fmt.Sprintf("%.40s", k.Intent))
				}
				return table.Flush()
			})
		},
	}
	for flag, usage := range map[string]string{
		"for":     "only the keys that act for this `USER`",
		"role":    "only the keys with this `ROLE`",
		"store":   "only the keys that are held to the store with this `ID`",
		"made-by": "only the keys that this `PRINCIPAL` made, or admin-token, or config",
	} {
		command.Flags().Func(flag, usage, func(value string) error {
			filter.Add(strings.ReplaceAll(flag, "-", "_"), value)
			return nil
		})
	}
	return command
}

// revokeCommand revokes a "key" or a "task".
func (a *app) revokeCommand(kind string) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a " + kind + " at once, by its id or by its secret",
		Example: "  toolgate " + kind + " revoke 3f9a1c0b7d2e4a68",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id := identity.KeyID(args[0])
			if err := a.admin(cmd, http.MethodDelete, "/admin/"+kind+"s/"+url.PathEscape(id), nil, nil); err != nil {
				return err
			}
			return a.confirm(map[string]string{"revoked": id}, "Revoked %s.", id)
		},
	}
}

func (a *app) keyHashCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "hash [KEY]",
		Short:   "Print the sha256 of a key, for keys: in toolgate.yaml",
		Long:    "Print the sha256 of a key, for keys: in toolgate.yaml. The key is the argument, or stdin, or TOOLGATE_KEY.",
		Example: "  openssl rand -hex 32 | tee ci.key | toolgate key hash",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			secret := strings.Join(args, "")
			if secret == "" && !term.Is(os.Stdin) {
				data, err := io.ReadAll(a.stdin)
				if err != nil {
					return err
				}
				secret = string(data)
			}
			if secret = cmp.Or(strings.TrimSpace(secret), strings.TrimSpace(os.Getenv("TOOLGATE_KEY"))); secret == "" {
				return errors.New("no key to hash: give it on stdin, or in TOOLGATE_KEY")
			}
			hash := identity.Hash(secret)
			return a.print(map[string]string{"sha256": hash}, "%s", hash)
		},
	}
}

func (a *app) taskCommand() *cobra.Command {
	const example = `  toolgate task create agent:chat --for alice --intent "Review the team's pay" --tools 'hr/list_*'`
	var request service.TaskRequest
	create := &cobra.Command{
		Use:     "create AGENT --intent TEXT",
		Short:   "Make a short-lived token that fixes agent, user, intent and tools, and print it",
		Example: example,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Agent = args[0]
			return a.mint(cmd, "/admin/tasks", request)
		},
	}
	create.Flags().StringVar(&request.Intent, "intent", "", "what the person asked for, as `TEXT`")
	create.Flags().StringVar(&request.For, "for", "", "the `USER` that the agent acts for")
	create.Flags().StringSliceVar(&request.Tools, "tools", nil, "only the tools that match a `GLOB`, such as 'hr/list_*'")
	expiresFlag(create, &request.Expires, "1h")

	command := &cobra.Command{Use: "task", Short: "Make and revoke task tokens", Example: example}
	command.AddCommand(create, a.revokeCommand("task"))
	return command
}
