package warrentest_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/warrentest"
)

func ExampleNew() {
	_ = func(t *testing.T) { // the body of a test
		t.Parallel()
		broker := warrentest.New(t) // an empty vhost, deleted when the test ends

		conn, err := amqp.Dial(broker.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
}
