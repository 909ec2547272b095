// Package integration holds the tests that use several of warren's packages
// together on a real broker. It has no code of its own.
package integration
