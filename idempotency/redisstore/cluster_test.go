package redisstore_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/internal/storetest"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proc"
)

// startCluster returns a client for each of two masters, which have half of the slots each.
func startCluster(t *testing.T) []*redis.Client {
	program, err := proc.Find("redis-server", "/usr/bin")
	if err != nil {
		t.Skipf("a cluster needs a local redis-server: %v", err)
	}
	box, err := proc.NewSandbox(proc.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })

	const half = 16384 / 2
	var nodes []*redis.Client
	for i := range 2 {
		port, err := proc.FreePort()
		must(t, err)
		bus, err := proc.FreePort()
		must(t, err)
		server, err := box.Start(nil, program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "",
			"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus), "--cluster-config-file", box.Path(strconv.Itoa(i)+".conf"))
		must(t, err)
		must(t, server.Await(t.Context(), proc.Listening(port)))
		node := redis.NewClient(&redis.Options{Addr: proc.Addr(port)})
		t.Cleanup(func() { must(t, node.Close()) })
		must(t, node.ClusterAddSlotsRange(t.Context(), i*half, (i+1)*half-1).Err())
		for _, other := range nodes {
			must(t, other.Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", port, bus).Err())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		await.Until(t, "the cluster to form", func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	return nodes
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Options().Addr}})
	t.Cleanup(func() { must(t, client.Close()) })
	store := open(t, client, "")

	keys := storetest.Keys(160)
	for i := range keys {
		keys[i][0] = byte(i)
	}
	expect(t, store, "first", keys, idempotency.Claimed)
	for i, node := range nodes {
		if n, err := node.DBSize(t.Context()).Result(); n != 80 {
			t.Errorf("node %d holds %d of 160 keys (%v)", i, n, err)
		}
	}
	for _, prefix := range []string{"{shop}:", "open{", "}close"} {
		expect(t, open(t, client, prefix), "second", keys, idempotency.Claimed)
	}
	storetest.Run(t, store, store)
}
