package retry_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/warren/warren/retry"
)

func ExampleWaits() {
	policy := retry.Waits(time.Second, time.Minute)
	for attempt := 1; attempt <= 3; attempt++ {
		fmt.Println(policy.Next(attempt))
	}
	// Output:
	// 1s true
	// 1m0s true
	// 0s false
}

func ExamplePolicy_Decide() {
	policy := retry.Constant(time.Minute).Attempts(5)
	err := errors.New("the bank is busy")
	fmt.Println(policy.Decide(1, err))
	fmt.Println(policy.Decide(1, retry.After(time.Hour, err)))
	fmt.Println(policy.Decide(1, retry.Permanent(err)))
	fmt.Println(policy.Decide(5, err))
	// Output:
	// {retry 1m0s}
	// {retry 1h0m0s}
	// {give up 0s}
	// {give up 0s}
}
