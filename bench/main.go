// Command bench measures warren beside other clients, in one run on one broker. Run it with
// `make bench`. Contenders take turns, each trial on a fresh vhost, so only ratios within a run count.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	rounds := flag.Int("rounds", 2, "trials of each contender; short ones get two more")
	only := flag.String("only", "", "run the rows whose name matches this `regexp`")
	who := flag.String("who", "", "run the contenders whose name matches this `regexp`")
	wide := flag.Bool("wide", false, "run the rows on other sizes, queue types, networks and stores instead")
	scale := flag.Float64("scale", 1, "multiply every message count")
	chart := flag.String("chart", "", "draw the results into this SVG `file`")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the whole run to this `file`")
	flag.Parse()
	rowPattern, rowErr := regexp.Compile(*only)
	whoPattern, whoErr := regexp.Compile(*who)
	b, brokerErr := findBroker()
	if err := errors.Join(rowErr, whoErr, brokerErr); err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	rows := slices.Concat(throughputRows(), delayRows(b.plugin), behaviourRows(), storeRows())
	if *wide {
		rows = wideRows()
	}
	fmt.Printf("RabbitMQ %s, %s, %d cores shared with the broker\n", b.version, runtime.Version(), runtime.NumCPU())
	var results []result
	for _, r := range rows {
		r.contenders = slices.DeleteFunc(r.contenders, func(c contender) bool { return !whoPattern.MatchString(c.name) })
		if !rowPattern.MatchString(r.name) || len(r.contenders) == 0 {
			continue
		}
		res, err := measure(ctx, b, r, *rounds, *scale)
		if err != nil {
			return err
		}
		res.print(os.Stdout)
		results = append(results, res)
	}
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, draw(results), 0o644)
}
