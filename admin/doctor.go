package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/file"
)

// Severity says how much a [Finding] matters.
type Severity string

// The severities.
const (
	Fault   Severity = "fault"   // messages are being lost, held up or delivered early, or will be
	Warning Severity = "warning" // it may be meant
	Advice  Severity = "advice"
)

// Finding is something that is wrong with a vhost, or could be better.
type Finding struct {
	Severity Severity `json:"severity"`
	// Check is one of alarm, policy, missing, migration, held, parked, dead, consumers, down,
	// plugin, statistics and settings.
	Check string `json:"check"`
	Text  string `json:"text"`
	// Names lists the queues or exchanges that it is about.
	Names []string `json:"names,omitempty"`
	Fix   string   `json:"fix"`
	// Policy is the policy that Fix asks for, if any.
	Policy *file.Policy `json:"policy,omitempty"`
}

// Doctor examines the vhost, changes nothing, and returns its findings, the gravest first. If it
// sees held messages, it watches them for some ten seconds, to tell them from those in transit.
func (c *Client) Doctor(ctx context.Context) ([]Finding, error) {
	a, err := c.api(ctx)
	if err != nil {
		return nil, err
	}
	l, err := a.snapshot(counts)
	if err != nil {
		return nil, err
	}
	x := &exam{live: l, api: a, rules: l.rules(nil), findings: []Finding{}}
	x.checkAlarms()
	x.checkPolicies()
	x.checkPieces()
	x.checkQueues()
	x.checkMechanisms()
	if err := x.checkHeld(ctx, c.renewal); err != nil {
		return nil, err
	}
	order := []Severity{Fault, Warning, Advice}
	slices.SortStableFunc(x.findings, func(f, g Finding) int {
		return cmp.Compare(slices.Index(order, f.Severity), slices.Index(order, g.Severity))
	})
	return x.findings, context.Cause(ctx)
}

type exam struct {
	*live
	api      *api
	rules    rules
	findings []Finding
}

func (x *exam) found(f Finding) { x.findings = append(x.findings, f) }

// about reports one finding for all the names, if there are any.
func (x *exam) about(names []string, severity Severity, check, text, fix string) {
	if len(names) > 0 {
		x.found(Finding{Severity: severity, Check: check, Text: text + ": " + some(names), Names: names, Fix: fix})
	}
}

func (x *exam) checkAlarms() {
	health, err := x.api.HealthCheckAlarms()
	if err == nil && !health.Ok() && len(health.Alarms) == 0 {
		err = fmt.Errorf("the check failed: %s", health.Reason)
	}
	if err != nil {
		x.found(Finding{Severity: Warning, Check: "alarm", Text: x.api.failed("read alarms", err).Error(), Fix: "run `rabbitmq-diagnostics alarms` on a node"})
	}
	for _, alarm := range health.Alarms {
		x.found(Finding{
			Severity: Fault, Check: "alarm", Text: fmt.Sprintf("node %s has a %s alarm, which blocks every publisher and every retry", alarm.Node, alarm.Resource),
			Fix: fmt.Sprintf("give the node more %s, or consume or spool the largest backlog (`warren status` shows it)", alarm.Resource),
		})
	}
}

func (x *exam) checkPolicies() {
	if e := policyError(x.api.vhost, x.rules.breaks(x.own())); e != nil {
		for _, b := range e.Breaks {
			one := PolicyError{Breaks: []Break{b}, vhost: e.vhost}
			if !b.Operator {
				one.Override = e.Override
			}
			x.found(Finding{Severity: Fault, Check: "policy", Text: b.String(), Names: b.Names, Fix: one.fix(), Policy: one.Override})
		}
	}
	for _, note := range x.rules.unchecked() {
		x.found(Finding{Severity: Warning, Check: "policy", Text: note, Fix: "simplify its pattern, or check by hand that it leaves warren's queues out"})
	}
}

func (x *exam) checkPieces() {
	migrating := x.migrating()
	x.about(migrating, Fault, "migration", "a migration is under way or was cut short, so messages wait in temporary queues",
		"if no `warren apply --migrate` is running, run it again")

	expected := x.expected()
	present := map[string]bool{}
	for _, b := range x.bindings {
		present[identity(b.link())] = true
	}
	var pieces, links []string
	for _, p := range expected.Pieces {
		if !x.has(p.Dest) {
			pieces = append(pieces, p.Name)
		}
	}
	for _, l := range expected.Links {
		if !present[identity(l)] && x.has(l.To) && x.has(route.Dest{Name: l.Source}) && !slices.Contains(migrating, l.To.Name) {
			links = append(links, linkItem(l).Name)
		}
	}
	const fix = "apply the topology again; if it has no file, `warren export | warren apply -` does"
	x.about(pieces, Fault, "missing", "pieces of delays or work queues are missing", fix)
	x.about(links, Fault, "missing", "bindings of delays or work queues are missing", fix)

	var astray, orphans []string
	for _, dest := range x.sorted() {
		o := x.objects[dest]
		args := x.rules.effective(o.piece(dest))
		exchange, deadLetters := args[spec.ArgDeadExchange].(string)
		next := route.Dest{Name: exchange}
		if key, keyed := args[spec.ArgDeadKey].(string); keyed && exchange == "" {
			next = queueNamed(key)
		}
		switch {
		case !dest.Queue || !deadLetters || x.has(next) || slices.Contains(pieces, next.Name) || slices.Contains(migrating, next.Name):
		case o.waits():
			orphans = append(orphans, o.Name)
		default:
			astray = append(astray, fmt.Sprintf("%s (to %s)", o.Name, next))
		}
	}
	x.about(astray, Fault, "missing", "queues dead-letter to something that does not exist", "declare it, or migrate the queue to settings without it")
	x.about(orphans, Warning, "missing", "delay queues lead to a destination that is gone", "declare the destination again, or delete these once nothing is pending for it")
}

func (x *exam) checkQueues() {
	var down, unconsumed, uncounted, dead []string
	for _, dest := range x.sorted() {
		o := x.objects[dest]
		work, isDead := strings.CutSuffix(o.Name, route.DeadSuffix)
		args := x.rules.effective(o.piece(dest))
		switch {
		case !dest.Queue:
		case slices.Contains([]string{"down", "minority", "crashed", "stopped"}, o.State):
			down = append(down, o.Name)
		case !o.Messages.Known:
			uncounted = append(uncounted, o.Name)
		case o.Name == route.Parked && o.Messages.N > 0:
			x.found(Finding{
				Severity: Warning, Check: "parked", Names: []string{o.Name}, Text: counted(int(o.Messages.N), "delayed message") + " had no route when due, or came far too early",
				Fix: "see `warren dead list warren.parked`, add any missing bindings, and run `warren dead replay warren.parked` once they are due",
			})
		case route.Own(o.Name) || o.Type == spec.Stream:
		case isDead && x.has(queueNamed(work)):
			if o.Messages.N > 0 {
				dead = append(dead, fmt.Sprintf("%s (%s)", o.Name, o.Messages))
			}
		case args[spec.ArgTTL] != nil && args[spec.ArgDeadExchange] != nil: // a place to wait, by design
		case o.Consumers == known(0):
			unconsumed = append(unconsumed, fmt.Sprintf("%s (%s ready)", o.Name, o.Ready))
		}
	}
	x.about(down, Fault, "down", "queues are down, or lack a majority of their members", "start the nodes that host them; `rabbitmq-queues quorum_status` names those")
	x.about(unconsumed, Warning, "consumers", "queues have no consumer", "start their consumers, or delete those that are no longer used")
	x.about(dead, Warning, "dead", "dead letters wait", "see `warren dead list QUEUE`, and then replay or purge them")
	x.about(uncounted, Warning, "statistics", "queues have no statistics, so their messages and consumers were not checked",
		"try again in ten seconds; if it lasts, turn on the management plugin's metrics collector")
}

const settingsFix = `put this in advanced.config on every node, and restart them:

[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 5000}, {dead_letter_worker_consumer_prefetch, 1024}]},
 {kernel, [{net_ticktime, 10}]}].
`

func (x *exam) checkMechanisms() {
	var plugin []string
	waits := false
	for _, dest := range x.sorted() {
		o := x.objects[dest]
		if waits = waits || o.waits(); o.Type == route.PluginType {
			plugin = append(plugin, o.Name)
		}
	}
	x.about(plugin, Warning, "plugin", "exchanges use the delayed-message plugin, which is archived, can lose messages in a crash, and does not run on RabbitMQ 4.3",
		"use `delay: ladder`, and keep the plugin on until `warren status` shows nothing pending in it")
	if waits {
		x.found(Finding{
			Severity: Advice, Check: "settings", Fix: settingsFix,
			Text: "with the broker's stock settings a node's failure can make delayed messages minutes late; the API does not show whether they were changed",
		})
	}
}
