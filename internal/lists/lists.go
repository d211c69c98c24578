// Package lists has the few operations on slices that package slices lacks. None changes its argument.
package lists

// Map converts each item. It never gives nil, which JSON would show as null.
func Map[From, To any](items []From, to func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = to(item)
	}
	return converted
}

// Filter returns the items that are wanted, or nil if none is.
func Filter[T any](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// GroupBy puts the items with equal keys together. The groups come in the order of their first items.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := index[key]; !seen {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// EvenSample picks at most n items, evenly spaced.
func EvenSample[T any](items []T, n int) []T {
	sample := make([]T, max(0, min(len(items), n)))
	for i := range sample {
		sample[i] = items[i*len(items)/len(sample)]
	}
	return sample
}
