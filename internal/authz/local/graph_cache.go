// This file keeps large graphs in a file from a clean stop to the next start, which is several times faster for it.
// The file is only a cache. It counts if it is whole and the database's log leads on from its commit, as a replica's memory does.

package local

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"io"
	"os"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/storage"
)

// A graphCache is the file's content. Its SHA-256 follows it.
type graphCache struct {
	Head   storage.Head
	Graphs map[storeIdentity][]byte
}

// A storeIdentity tells a store from a deleted one that had the same id.
type storeIdentity struct {
	ID            string
	FirstRevision uint64
}

func (s *storeState) identity() storeIdentity { return storeIdentity{s.id, s.header.FirstRevision} }

// saveGraphs writes the file, if there is a graph that is worth it.
func (l *Backend) saveGraphs(s *state) {
	if l.graphCache == "" {
		return
	}
	cache := graphCache{Head: s.head, Graphs: map[storeIdentity][]byte{}}
	for _, store := range s.stores.Values() {
		if store.graph.Len() >= l.cachedTuples {
			cache.Graphs[store.identity()] = store.graph.Encode()
		}
	}
	if len(cache.Graphs) == 0 {
		return
	}
	if err := cache.write(l.graphCache); err != nil {
		l.Log.Warn("cannot cache the graph, so the next start will be slower", "error", errors.Join(err, os.Remove(l.graphCache)))
	}
}

func (c graphCache) write(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err = gob.NewEncoder(io.MultiWriter(file, hash)).Encode(c); err == nil {
		_, err = file.Write(hash.Sum(nil))
	}
	return errors.Join(err, file.Close())
}

// takeGraphs returns the graphs that the file has, as tx sees them. It removes the file, which would keep tuples after they are deleted.
func (l *Backend) takeGraphs(tx *storage.Tx) map[storeIdentity]*engine.Graph {
	data, err := os.ReadFile(l.graphCache)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	var graphs map[storeIdentity]*engine.Graph
	if err = errors.Join(err, os.Remove(l.graphCache)); err == nil {
		graphs, err = decodeGraphs(tx, data)
	}
	if err != nil {
		l.Log.Warn("loading the graph from the database, since its cache cannot be used", "error", err)
	}
	return graphs
}

func decodeGraphs(tx *storage.Tx, data []byte) (map[storeIdentity]*engine.Graph, error) {
	content := data[:max(0, len(data)-sha256.Size)]
	if sum := sha256.Sum256(content); !bytes.Equal(sum[:], data[len(content):]) {
		return nil, errors.New("it is cut short or damaged")
	}
	var cache graphCache
	if err := gob.NewDecoder(bytes.NewReader(content)).Decode(&cache); err != nil {
		return nil, err
	}
	if follows, err := tx.Follows(cache.Head); err != nil {
		return nil, err
	} else if !follows {
		return nil, errors.New("it is too old, or the database has been restored or replaced")
	}
	commits, err := tx.ChangesSince(cache.Head.Revision)
	if err != nil {
		return nil, err
	}
	graphs := map[storeIdentity]*engine.Graph{}
	for store, encoded := range cache.Graphs {
		if graphs[store], err = engine.Decode(encoded); err != nil {
			return nil, err
		}
		for _, c := range commits {
			if c.Store != store.ID {
				continue
			}
			e, err := decodeEdit(c.Changes)
			if err != nil {
				return nil, err
			}
			graphs[store] = graphs[store].Apply(e.add, e.remove)
		}
	}
	return graphs, nil
}
