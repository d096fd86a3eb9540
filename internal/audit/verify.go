// This file gathers the checkpoints and chains to verify, from files and from the database.

package audit

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/storage"
)

// A Report is the result of verifying.
type Report struct {
	OK     bool      `json:"ok"`
	Chains []Finding `json:"chains"`
}

func report(chains ...Finding) *Report {
	return &Report{OK: !slices.ContainsFunc(chains, func(f Finding) bool { return f.Fault != nil }), Chains: chains}
}

// Proof is what a log is verified against. Whoever can rewrite a data directory can also
// replace the anchors and the key in it, so only copies that are kept elsewhere can expose that.
type Proof struct {
	// Anchors and PublicKeys are files to use in the place of the data directory's. Its key must be one of those.
	Anchors    string
	PublicKeys []string
	// From is the record at which the log may start, once older files have been moved away.
	From uint64
}

// signatures are checkpoints, by public key.
type signatures map[string][]checkpoint

// add passes over lines that are not checkpoints, as a copy of stdout or a crash leaves them.
func (s signatures) add(file section) error {
	return eachBlock(file.SectionReader, func(block []byte) error {
		for text := range bytes.Lines(block) {
			var c checkpoint
			if json.Unmarshal(text[max(0, bytes.IndexByte(text, '{')):], &c) != nil || c.Signature == nil {
				continue
			}
			if c.Version > version {
				return fmt.Errorf("%s: %w", file.name, errNewer)
			}
			s[c.Key] = append(s[c.Key], c)
		}
		return nil
	})
}

// load reads the checkpoints and the key, from dir unless p names others. The key is empty if dir has none.
// Checkpoints must be read before the log, so that a server which is writing has written all that they sign.
func (p Proof) load(dir string) (all signatures, key string, err error) {
	all = signatures{}
	if p.Anchors != "" {
		if err = withFile(p.Anchors, all.add); err == nil && len(all) == 0 {
			err = fmt.Errorf("%s has no checkpoints: give a copy of %s, or what stdout or the webhook got, one to a line", p.Anchors, anchorFile)
		}
	} else if err = withFile(filepath.Join(dir, anchorFile), all.add); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return nil, "", err
	}
	own, err := Trail{Dir: dir}.ownKey()
	if p.PublicKeys == nil {
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return all, own, err
	}
	for _, file := range p.PublicKeys {
		raw, err := readKey(file)
		if err != nil {
			return nil, "", err
		}
		if key != own || key == "" {
			key = hex.EncodeToString(raw)
		}
	}
	return all, key, nil
}

// VerifyFiles checks that files are one unbroken chain, in the order given; and if
// p names anchors or a key, that its checkpoints hold. Its error means that it could not tell.
func VerifyFiles(paths []string, p Proof) (*Report, error) {
	c := &check{Finding: Finding{Source: strings.Join(paths, ", ")}, head: origin}
	c.mayStart = func(l *line) bool {
		return l.seq <= p.From || bytes.HasSuffix(l.text[:len(l.text)-prevEnd], []byte(rotateMembers))
	}
	if len(p.PublicKeys) > 1 {
		return nil, errors.New("files are one replica's log: give only that replica's --public-key")
	}
	signed := p.Anchors != "" || p.PublicKeys != nil
	if signed {
		all, key, err := p.load(filepath.Dir(paths[0]))
		if err != nil {
			return nil, err
		}
		if key == "" && len(all) > 1 {
			return nil, fmt.Errorf("%s has checkpoints of several logs: name this one's key with --public-key", p.Anchors)
		}
		for signer, checkpoints := range all {
			if key == "" || signer == key {
				c.expect(checkpoints)
			}
		}
	}
	for _, path := range paths {
		if err := c.failIfDamaged(withFile(path, c.read)); err != nil {
			return nil, err
		}
	}
	return report(c.end(signed)), nil
}

// Verify checks the data directory's chain, and each one in the database, against
// their checkpoints. A server may be writing. Its error means that it could not tell.
func (t Trail) Verify(ctx context.Context, p Proof) (*Report, error) {
	oldest := oldestFile(t.Dir)
	all, key, err := p.load(t.Dir)
	if err != nil {
		return nil, err
	}
	c := &check{Finding: Finding{Source: t.Dir}, head: origin, mayStart: func(l *line) bool { return l.seq <= p.From }}
	// Whoever has the key can sign a record of pruning. So against checkpoints from elsewhere, what is missing must be past the retention too.
	kept := string(timestamp(time.Now().Add(2*checkpointEvery - t.FileRetention)))
	c.mayBePruned = func(l *line) bool {
		return p.Anchors == "" || t.FileRetention > 0 && !slices.ContainsFunc(all[key], func(c checkpoint) bool { return c.Seq < l.seq && c.Time > kept })
	}
	c.expect(all[key])
	present := p.Anchors == "" && len(all) > 0
	err = eachFile(t.Dir, 0, false, func(file section) error {
		present = true
		return errors.Join(c.read(file), ctx.Err())
	})
	if (err != nil || c.pruneRecord > c.Signed) && ctx.Err() == nil && oldestFile(t.Dir) > oldest {
		return t.Verify(ctx, p) // retention deleted files after the checkpoints were read
	}
	if err := c.failIfDamaged(err); err != nil {
		return nil, err
	}
	var chains []Finding
	if present || c.Fault != nil || t.DB == nil && (p.Anchors != "" || p.PublicKeys != nil || p.From > 0) {
		if c.end(true); p.Anchors == "" && len(all) > 1 {
			c.fail(c.Signed+1, "%s has checkpoints by another key: %s was replaced", anchorFile, secretFile)
		}
		chains = append(chains, c.Finding)
	}
	if t.DB != nil {
		copies, err := t.verifyCopies(ctx, all, p)
		if err != nil {
			return nil, err
		}
		chains = append(chains, copies...)
	}
	if chains == nil {
		return nil, fmt.Errorf("there is no audit log in %s: run this beside the server's toolgate.yaml, or name a file", t.Dir)
	}
	return report(chains...), nil
}

// oldestFile returns the last record of the oldest rotated file. With none, it is later than any record.
func oldestFile(dir string) uint64 {
	paths, _ := rotatedFiles(dir) // reading the log reports the error
	if len(paths) == 0 {
		return math.MaxUint64
	}
	last, _ := lastRecord(paths[0])
	return last
}

// copyLag is how far a copy may be behind its checkpoints.
const copyLag = time.Minute

// verifyCopies checks every chain that the database has, or that a checkpoint says it should have.
func (t Trail) verifyCopies(ctx context.Context, all signatures, p Proof) ([]Finding, error) {
	chains, err := t.DB.AuditChains(ctx)
	if err != nil {
		return nil, err
	}
	kept, settled := string(timestamp(t.keptSince().Add(copyLag))), string(timestamp(time.Now().Add(-copyLag)))
	expected, copied := signatures{}, map[string]uint64{}
	for _, chain := range chains {
		expected[chain.Chain], copied[chain.Chain] = nil, chain.Last
	}
	for key, checkpoints := range all {
		for _, c := range checkpoints {
			// A checkpoint is not expected if its records may not have been copied yet, or may have been pruned.
			if c.Time > kept && (c.Seq <= copied[key] || c.Time < settled) {
				expected[key] = append(expected[key], c)
			}
		}
	}
	keys, checks := slices.Sorted(maps.Keys(expected)), map[string]*check{}
	pruned := PrunedCopies{Last: map[string]uint64{}}
	for _, key := range keys {
		c := &check{Finding: Finding{Source: "replica " + replicaName(key) + " in the database"}, head: origin}
		checks[key] = c
		// The present retention explains a missing start if checkpoints date it, or if the first record left has expired too.
		c.mayStart = func(l *line) bool {
			dated := p.Anchors != "" || len(all[key]) > 0 || l.time().Before(t.keptSince())
			return l.seq <= p.From || t.Retention > 0 && dated && !slices.ContainsFunc(expected[key], func(c checkpoint) bool { return c.Seq < l.seq })
		}
		// Whoever has a key can sign a record of pruning, so none counts against checkpoints from elsewhere.
		c.mayBePruned = func(*line) bool { return p.Anchors == "" }
		c.expect(expected[key])
		err := eachBatch(ctx, t.DB, storage.AuditRange{Chain: key}, func(batch storage.AuditBatch) error {
			// A batch brings its own checkpoints, which count only where none from elsewhere do.
			own := signatures{}
			if err := own.add(inMemory(batch.Anchors)); err != nil {
				return err
			}
			if len(c.due) == 0 {
				c.expect(own[key])
			}
			if err := c.read(inMemory(batch.Records)); err != nil || c.Fault == nil {
				return err
			}
			c.Fault.Line = 0
			return errStop
		})
		if ignoreStop(err) != nil {
			return nil, err
		}
		if p.Anchors == "" {
			pruned.addSigned(c)
		}
	}
	var findings []Finding
	for _, key := range keys {
		if f, left := pruned.finding(key, checks[key]); left {
			f.SelfSigned = p.Anchors != "" && len(all[key]) == 0
			findings = append(findings, f)
		}
	}
	if !report(findings...).OK && t.prunedSince(ctx, chains) {
		return t.verifyCopies(ctx, all, p) // the record of that may be in a chain that had been read
	}
	return findings, nil
}

func inMemory(lines []byte) section {
	return section{SectionReader: io.NewSectionReader(bytes.NewReader(lines), 0, int64(len(lines)))}
}
