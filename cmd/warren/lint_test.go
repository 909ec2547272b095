package main

import (
	"strings"
	"testing"

	"github.com/warren/warren/topology/inspect"
)

const inspectedShop = `exchanges:
  - {name: shop, type: topic, delay: ladder}
  - {name: expired, type: direct}
  - {name: reports, type: headers}
queues:
  - name: orders.timeout
    work: true
    bindings: [{exchange: shop, key: order.*}]
  - name: audit
    type: classic
    ttl: 10s
    dead_letter: {exchange: expired, key: audit}
  - name: audit.expired
    bindings: [{exchange: expired, key: audit}, {exchange: reports, headers: {pages: 3}}]
`

func TestLintExitsOneOnlyForErrors(t *testing.T) {
	t.Parallel()
	c := offline(t)
	c.withInput(inspectedShop).ok("lint", "-", "--json").prints("[]").says("0 errors, 0 warnings")
	c.run("lint", c.write("typo.yaml", "queues:\n  - name: q\n    tll: 5s\n")).exits(1).prints("typo.yaml:3: error:", `"ttl"`)
	c.run("lint", "absent.yaml").exits(1).says("absent.yaml")

	c.write("unbound.yaml", "queues:\n  - name: \"q\\e[2J\"\n    bindings: [{exchange: nowhere}]\n")
	c.run("lint", "unbound.yaml").exits(1).prints("nowhere", "fix: ").omits("\x1b")
	if found := decoded[inspect.Findings](c.run("lint", "unbound.yaml", "--json").exits(1))[0]; found.Errors() == 0 || found[0].Line == 0 {
		t.Errorf("got %v, want an error with its line", found)
	}
}

func TestLintReportsAPathThatARestartWouldCut(t *testing.T) {
	t.Parallel()
	c := offline(t)
	const path = `exchanges:
  - {name: shop, type: fanout, EXCHANGE}
queues:
  - {name: orders, type: classic, bindings: [{exchange: shop}], QUEUE}
`
	lint := func(exchange, queue string) result {
		return c.ok("lint", c.write("path.yaml", strings.NewReplacer("EXCHANGE", exchange, "QUEUE", queue).Replace(path)))
	}
	lint("", "").says("0 warnings")
	lint("durable: false", "").prints("path.yaml:", "warning", "restart", `"shop"`)
	lint("", "durable: false").prints("path.yaml:4: warning", "restart", `"orders"`)
}

func TestGraphDrawsOneVhost(t *testing.T) {
	t.Parallel()
	c := offline(t)
	c.ok("graph", c.write("shop.yaml", inspectedShop)).prints("flowchart", "orders.timeout.dead", "retry")
	c.write("definitions.json", `{"rabbit_version": "4.2.5", "queues": [
		{"name": "invoices", "vhost": "billing", "durable": true}, {"name": "parcels", "vhost": "post", "durable": true}]}`)
	c.run("graph", "definitions.json").exits(1).says("--vhost", "billing", "post")
	c.ok("graph", "definitions.json", "--vhost", "billing").prints("invoices").says("skipped").omits("parcels")
}

func TestRouteFollowsAMessageToItsEnds(t *testing.T) {
	t.Parallel()
	c := offline(t)
	shop := c.write("shop.yaml", inspectedShop)
	c.ok("route", shop, "--exchange", "shop", "--key", "order.timeout").prints("shop [order.*] -> queue orders.timeout\n", "if it fails", "orders.timeout.dead")
	c.ok("route", shop, "--queue", "audit").prints("if it expires", "    expired [audit] -> queue audit.expired")
	c.ok("route", shop, "--exchange", "reports", "--header", "pages=3").prints("no queue")
	routing := decoded[inspect.Routing](c.ok("route", shop, "--exchange", "reports", "--header", "pages:=3", "--json"))[0]
	if len(routing.Queues) != 1 || routing.Queues[0].Queue != "audit.expired" {
		t.Errorf("got %+v, want audit.expired", routing)
	}
	c.run("route", shop, "--exchange", "shoop").exits(1).says("shoop")
	c.run("route", shop, "--key", "k").exits(1).says("--exchange")
}
