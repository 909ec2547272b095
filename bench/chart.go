package main

import (
	"fmt"
	"html"
	"strings"
)

// draw returns an SVG with one group of bars for each row. Each group has its own scale; a bar is
// the median, and its whisker the range.
func draw(results []result) []byte {
	const left, width, line = 250, 420.0, 18
	var body []byte
	y := 0
	for _, r := range results {
		y += 2 * line
		body = fmt.Appendf(body, `<text x="10" y="%d" font-weight="bold">%s <tspan font-weight="normal">(%s)</tspan></text>`+"\n",
			y, html.EscapeString(r.name), html.EscapeString(r.unit))
		var top float64
		for _, values := range r.samples {
			top = max(top, values[len(values)-1])
		}
		for _, c := range r.contenders {
			y += line
			values, colour := r.samples[c.name], "#b4bcc6"
			if strings.HasPrefix(c.name, ours) {
				colour = "#e2711d"
			}
			low, high := left+values[0]/top*width, left+values[len(values)-1]/top*width
			body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="12" fill="%s"/>`,
				left-8, y, html.EscapeString(c.name), left, y-10, r.median(c.name)/top*width, colour)
			body = fmt.Appendf(body, `<path d="M%.1f %dH%.1f" stroke="#222"/><text x="%.1f" y="%d">%s</text>`+"\n", low, y-4, high, high+6, y, number(r.median(c.name)))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%d" font-family="sans-serif" font-size="12" fill="#222">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", y+line, body)
}
