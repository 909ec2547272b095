// Package box lets a public type carry a value that sibling packages can read
// and users cannot. The public type embeds [Of] under an unexported alias.
package box

// Of holds one value.
type Of[T any] struct{ value T }

func (b Of[T]) open() T       { return b.value }
func (b *Of[T]) fill(value T) { b.value = value }

// Holder is any type that embeds Of[T].
type Holder[T any] interface{ open() T }

// Open returns the value inside h.
func Open[T any](h Holder[T]) T { return h.open() }

// Make returns a W that holds value.
func Make[W, T any, P interface {
	*W
	fill(T)
}](value T) W {
	var w W
	P(&w).fill(value)
	return w
}
