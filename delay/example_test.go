package delay_test

import (
	"fmt"
	"time"

	"github.com/warren/warren/delay"
)

func ExampleLadder() {
	billing := delay.Ladder(delay.Name("billing"), delay.Max(2*time.Hour), delay.Step(time.Second))
	fmt.Println(billing)
	fmt.Println(billing.Check(3 * time.Hour))
	// Output:
	// ladder billing (1s to 2h)
	// a delay of 3h is over the ladder's maximum of 2h: raise the maximum and declare again
}

func ExampleFixed() {
	fmt.Println(delay.Fixed(30*time.Minute, 7*24*time.Hour).Check(time.Hour))
	// Output: a delay of 1h is not on the fixed chain, which has 30m, 7d: use one of those, add it, or use delay.Ladder()
}

func ExamplePlugin() {
	fmt.Println(delay.Plugin().Check(60 * 24 * time.Hour))
	// Output: a delay of 60d is over the plugin's limit of 49.7 days: use delay.Ladder()
}

func ExampleParseDuration() {
	d, _ := delay.ParseDuration("1w12h")
	fmt.Println(d, delay.FormatDuration(d))
	_, err := delay.ParseDuration("30")
	fmt.Println(err)
	// Output:
	// 180h0m0s 7d12h
	// duration "30" needs a unit, as in 30s, 30m or 30d
}
