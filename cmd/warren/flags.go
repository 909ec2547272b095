package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren/warren/delay"
)

// parsedFlag is a flag whose value a function reads.
type parsedFlag[T any] struct {
	into       *T
	parse      func(string) (T, error)
	kind, text string
}

func (f *parsedFlag[T]) Type() string   { return f.kind }
func (f *parsedFlag[T]) String() string { return f.text }

func (f *parsedFlag[T]) Set(text string) (err error) {
	f.text = text
	*f.into, err = f.parse(text)
	return err
}

// durationFlag adds a flag that takes days and weeks too, and refuses a bare number.
func durationFlag(flags *pflag.FlagSet, into *time.Duration, name string, preset time.Duration, usage string) {
	f := &parsedFlag[time.Duration]{into: into, parse: delay.ParseDuration, kind: "duration"}
	if *into = preset; preset != 0 {
		f.text = delay.FormatDuration(preset)
	}
	flags.Var(f, name, usage)
}

// checkedFlag adds a flag that keeps its text, once parse has accepted it.
func checkedFlag[T any](flags *pflag.FlagSet, into *string, parse func(string) (T, error), name, usage string) {
	flags.Func(name, usage, func(text string) error {
		*into = text
		_, err := parse(text)
		return err
	})
}

// headerFlag adds --header, which may be repeated.
func headerFlag(flags *pflag.FlagSet, into map[string]any) {
	flags.Func("header", "a text header as `name=value`, or any other as name:=JSON; may be repeated", func(header string) (err error) {
		name, text, ok := strings.Cut(header, "=")
		name, typed := strings.CutSuffix(name, ":")
		if !ok || name == "" || typed && !json.Valid([]byte(text)) {
			return errors.New("write name=value for text, or name:=JSON as in pages:=3")
		}
		var value any = text
		if typed {
			decoder := json.NewDecoder(strings.NewReader(text))
			decoder.UseNumber()
			_ = decoder.Decode(&value) // it is valid
		}
		into[name], err = typedNumbers(value)
		return err
	})
}

func parseTime(text string) (time.Time, error) {
	// RFC 3339 allows lower case and a space for the T, which date --rfc-3339 prints.
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1))
	if err != nil {
		return t, fmt.Errorf("%q is not an RFC 3339 time: write it with seconds and a zone, as in 2030-05-17T09:00:00Z or 2030-05-17T09:00:00+02:00", text)
	}
	return t, nil
}

// topologyFiles is the ValidArgsFunction of a command that takes a FILE.
var topologyFiles = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
