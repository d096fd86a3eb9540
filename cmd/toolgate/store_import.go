package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/oklog/ulid/v2"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/client/storeimport"
	"github.com/toolgate/toolgate/internal/text/term"
)

func (a *app) storeImportCommand() *cobra.Command {
	var (
		from   string
		follow bool
	)
	cmd := &cobra.Command{
		Use:   "import --from URL [STORE_ID...]",
		Short: "Copy stores from a running OpenFGA, with their ids",
		Long: "Copy stores from a running OpenFGA, with their ids, models, assertions and tuples: all of them, unless some are named.\n" +
			"It ends by comparing a sample of checks on both sides. Run it again to resume, or to catch up.\n" +
			"A store that has been written to here is refused.\n\n" +
			"The source's token is FGA_SOURCE_TOKEN. For client credentials, set FGA_SOURCE_CLIENT_ID, FGA_SOURCE_CLIENT_SECRET,\n" +
			"FGA_SOURCE_TOKEN_ISSUER and FGA_SOURCE_AUDIENCE.\n\n" +
			"Exit status 1 means that a check differs, or that the source is still being written to or has deleted a store.\n" +
			"Exit status 2 means that a store was refused or not finished.",
		Example: `  toolgate store import --from https://fga.example.com
  toolgate store import --from https://fga.example.com --follow 01JABCDEFGHJKMNPQRSTVWXYZ0`,
		Args: storeIDs,
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := importSource(from)
			if err != nil {
				return usageError(cmd, err)
			}
			return a.importStores(cmd.Context(), storeimport.Options{Source: source, Stores: args}, follow)
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the `URL` of the source's HTTP API")
	cmd.Flags().BoolVar(&follow, "follow", false, "keep applying the source's changes until interrupted")
	return cmd
}

func storeIDs(_ *cobra.Command, args []string) error {
	for _, id := range args {
		if parsed, err := ulid.ParseStrict(id); err != nil || parsed.String() != id {
			return fmt.Errorf("%.40q is not a store id: give a ULID, of 26 digits and capital letters", id)
		}
	}
	return nil
}

// importSource takes the source's credentials out of the environment, so that a gate which this command starts does not inherit them.
func importSource(from string) (none fgaclient.Address, _ error) {
	switch address, err := url.Parse(from); {
	case err != nil, address.Scheme != "http" && address.Scheme != "https", address.Host == "":
		return none, errors.New("give --from the URL of OpenFGA's HTTP API, starting with https:// or http://")
	case address.User != nil, strings.ContainsAny(from, "?#"):
		return none, errors.New("--from takes no password or query: put the source's token in FGA_SOURCE_TOKEN")
	case slices.Contains(strings.Split(address.Path, "/"), "stores"):
		return none, errors.New("give --from the URL up to /stores, and any store's id as an argument")
	}
	take := func(name string) string {
		defer os.Unsetenv("FGA_SOURCE_" + name)
		return strings.TrimSpace(os.Getenv("FGA_SOURCE_" + name))
	}
	source := fgaclient.Address{
		URL: strings.TrimRight(from, "/"), Token: take("TOKEN"),
		ClientID: take("CLIENT_ID"), ClientSecret: take("CLIENT_SECRET"), TokenIssuer: take("TOKEN_ISSUER"), Audience: take("AUDIENCE"),
	}
	if needed := []string{source.ClientID, source.ClientSecret, source.TokenIssuer}; slices.Contains(needed, "") && strings.Join(needed, "") != "" {
		return none, errors.New("client credentials take all of FGA_SOURCE_CLIENT_ID, FGA_SOURCE_CLIENT_SECRET and FGA_SOURCE_TOKEN_ISSUER")
	}
	return source, nil
}

// importStores runs an import. A signal ends one that does not follow. One that follows only stops following, and main lets a second signal end it.
func (a *app) importStores(untilSignal context.Context, o storeimport.Options, follow bool) (err error) {
	if o.Target, err = a.client(); err != nil {
		return err
	}
	if _, err := o.Target.Info(untilSignal); err != nil {
		return err
	}
	display := &importDisplay{app: a}
	o.Note = display.event
	importer, err := storeimport.New(o)
	if err != nil {
		return err
	}
	ctx := untilSignal
	following, stopFollowing := context.WithCancel(untilSignal)
	defer stopFollowing()
	if follow {
		ctx = context.WithoutCancel(untilSignal)
		defer context.AfterFunc(untilSignal, func() {
			display.event("catching up once more, and comparing both sides; interrupt again to stop at once")
		})()
	} else {
		stopFollowing()
	}
	stopDisplay := display.start(importer.Results)
	results, err := importer.Run(ctx, following)
	if stopDisplay(); results == nil {
		return err
	}
	return errors.Join(err, a.reportImport(results))
}

// reportImport prints the results, and returns an error unless each store is as it should be.
func (a *app) reportImport(results []storeimport.Result) error {
	unfinished, same := 0, true
	for _, r := range results {
		if same = same && r.Status == storeimport.Imported; r.Status == storeimport.Refused || r.Status == storeimport.Failed {
			unfinished++
		}
	}
	all := struct {
		Stores []storeimport.Result `json:"stores"`
	}{results}
	err := a.verdict(same || unfinished > 0, all, func() error { return a.printImport(results) })
	if err == nil && unfinished > 0 {
		return fmt.Errorf("%d of %s could not be imported, for the reasons above", unfinished, term.Count(len(results), "store"))
	}
	return err
}

func (a *app) printImport(results []storeimport.Result) error {
	if len(results) == 0 {
		a.note("the source has no stores")
		return nil
	}
	stores := term.NewTable(a.stdout, "ID", "NAME", "MODELS", "TUPLES", "CHECKS", "RESULT")
	for _, r := range results {
		stores.Row(r.ID, r.Name, strconv.Itoa(r.Models), strconv.Itoa(r.Tuples), strconv.Itoa(r.Checks), strings.ReplaceAll(string(r.Status), "_", " "))
	}
	if err := stores.Flush(); err != nil || !slices.ContainsFunc(results, func(r storeimport.Result) bool { return len(r.Differences) > 0 }) {
		return err
	}
	a.note("These checks differ. If the source is still being written to, stop that and run this again.")
	differences := term.NewTable(a.stdout, "STORE", "MODEL", "CHECK", "SOURCE", "HERE")
	for _, r := range results {
		for _, d := range r.Differences {
			differences.Row(r.ID, d.Model, d.String(), d.Source, d.Here)
		}
	}
	return differences.Flush()
}
