package spec

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// argument says which queue types take an argument, and what is wrong with a value.
type argument struct {
	kinds []string
	check func(value any) (fix string)
}

// arguments holds what every supported broker agrees on: another type refuses the argument.
var arguments = func() map[string]argument {
	classic, quorum, stream := []string{Classic}, []string{Quorum}, []string{Stream}
	plain, all := []string{Classic, Quorum}, []string{Classic, Quorum, Stream}
	count, longest := between(0, math.MaxInt64), route.LongestTTL.Milliseconds()
	return map[string]argument{
		ArgMaxBytes:                       {all, count},
		ArgTTL:                            {plain, between(0, longest)},
		ArgExpires:                        {plain, between(1, longest)},
		ArgMaxLength:                      {plain, count},
		ArgOverflow:                       {plain, among(DropHead, RejectPublish, RejectPublishDead)},
		ArgDeadExchange:                   {plain, shortText},
		ArgDeadKey:                        {plain, shortText},
		ArgSingleActive:                   {plain, trueOrFalse},
		ArgMaxPriority:                    {classic, between(0, math.MaxUint8)},
		"x-queue-mode":                    {classic, among("default", "lazy")},
		"x-queue-version":                 {classic, between(1, 2)},
		"x-queue-master-locator":          {classic, shortText},
		ArgDeliveryLimit:                  {quorum, between(-1, math.MaxInt64)},
		ArgDeadStrategy:                   {quorum, among("at-most-once", AtLeastOnce)},
		"x-max-in-memory-length":          {quorum, count},
		"x-max-in-memory-bytes":           {quorum, count},
		"x-quorum-initial-group-size":     {quorum, between(1, math.MaxInt64)},
		"x-max-age":                       {stream, age},
		"x-stream-max-segment-size-bytes": {stream, count},
		"x-initial-cluster-size":          {stream, between(1, math.MaxInt64)},
	}
}()

// Refuses reports whether every supported broker refuses the argument on a queue of that type.
func Refuses(kind, name string) bool {
	arg, known := arguments[name]
	return known && oneOf(kind, Classic, Quorum, Stream) && !slices.Contains(arg.kinds, kind)
}

// CheckValue returns how to mend the value of a queue's argument, or nothing if the broker takes it.
func CheckValue(name string, value any) (fix string) {
	if arg, known := arguments[name]; known {
		return arg.check(value)
	}
	return ""
}

func unless(ok bool, fix string) string {
	if ok {
		return ""
	}
	return fix
}

func between(from, to int64) func(any) string {
	fix := fmt.Sprintf("use a whole number from %d to %d", from, to)
	if to == math.MaxInt64 {
		fix = fmt.Sprintf("use a whole number from %d up", from)
	}
	return func(value any) string {
		if _, quoted := value.(string); quoted {
			return fix + ", without quotes or a unit"
		}
		n, ok := wire.AsInteger(value)
		return unless(ok && from <= n && n <= to, fix)
	}
}

func among(choices ...string) func(any) string {
	last := len(choices) - 1
	fix := "use " + strings.Join(choices[:last], ", ") + " or " + choices[last]
	return func(value any) string { return unless(oneOf(value, choices...), fix) }
}

func shortText(value any) string {
	text, ok := value.(string)
	return unless(ok && len(text) <= longestName, "it must be text of up to 255 bytes")
}

func trueOrFalse(value any) string {
	_, ok := value.(bool)
	return unless(ok, "use true or false, without quotes")
}

var maxAge = regexp.MustCompile(`^0*[1-9]\d*[YMDhms]$`)

func age(value any) string {
	text, _ := value.(string)
	return unless(maxAge.MatchString(text), "use a number and one of Y, M, D, h, m or s, as in 7D")
}
