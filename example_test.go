package warren_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/warren/warren"
)

func ExampleDial() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // how long to wait for the broker
	defer cancel()
	conn, err := warren.Dial(ctx, "amqp://shop:secret@rabbit-1/shop,amqp://shop:secret@rabbit-2/shop", warren.Config{Name: "checkout"})
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
}

// A secret that is rotated on disk is picked up at the next reconnect.
func ExampleDial_credentials() {
	conn, err := warren.Dial(context.Background(), "amqps://rabbit/shop?cacertfile=/run/secrets/ca.pem", warren.Config{
		Credentials: func(context.Context) (user, password string, err error) {
			secret, err := os.ReadFile("/run/secrets/rabbitmq")
			return "shop", strings.TrimSpace(string(secret)), err
		},
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
}

func ExampleConn_Health() {
	var conn *warren.Conn // from Dial
	http.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) {
		if err := conn.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

func ExampleHooks() {
	conn, err := warren.Dial(context.Background(), os.Getenv("WARREN_URL"), warren.Config{Hooks: warren.Hooks{
		Handle: func(ctx context.Context, m warren.Delivery) (context.Context, func(warren.Outcome, error)) {
			began := time.Now()
			return ctx, func(outcome warren.Outcome, _ error) {
				fmt.Println(m.Queue, m.ID, outcome, time.Since(began))
			}
		},
	}})
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
}
