package local

// HoldBacklog treats applies of at least this many tuples as large, and settles none in the background.
func (l *Backend) HoldBacklog(largeApplyTuples int) {
	l.settler.stop()
	l.largeApplyTuples = largeApplyTuples
}

// CacheEveryGraph makes Close keep graphs of any size.
func (l *Backend) CacheEveryGraph() { l.cachedTuples = 0 }
