// Package timetext reads lengths of time and moments as people write them: 90m, 30d, 2027-03-01.
// Start with [Duration], [Future] or [Since].
package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var days = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dw])(\d.*)?$`)

// Duration reads a positive length of time: Go's units, with d for 24 hours and w for 7 days.
func Duration(text string) (time.Duration, error) {
	spelling := strings.TrimSpace(text)
	if m := days.FindStringSubmatch(spelling); m != nil {
		count, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		if m[2] == "w" {
			count *= 7
		}
		spelling = strconv.FormatFloat(count*24, 'f', -1, 64) + "h" + m[3]
	}
	d, err := time.ParseDuration(spelling)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%.40q is not a length of time: write one above zero with its unit, such as 30s, 90m or 30d", text)
	}
	return d, nil
}

// Short writes a length of time as [Duration] reads it, with no unit that counts zero: 7d, 1h30m.
func Short(d time.Duration) string {
	var text string
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			text, d = fmt.Sprintf("%s%d%c", text, d/unit, "dhms"[i]), d%unit
		}
	}
	return text
}

// The spellings of a moment that mean the same everywhere. Go also takes a fraction after the seconds.
var (
	dates = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2/Jan/2006", "2. Jan 2006", "2. January 2006",
		"Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006",
	}
	clocks = []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04", " 3:04:05 PM", " 3:04 PM", " 3:04:05 pm", " 3:04 pm", ""}
	zones  = []string{"Z07:00", "", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT"}

	// yearLast matches a date such as 25.11.2031 or 11/25/2031, and the rest of the text.
	yearLast = regexp.MustCompile(`(?s)^(\d\d?)(?:[/-]|\. ?)(\d\d?)(?:[/-]|\. ?)(\d+),?(.*)$`)
)

// Date reads a date, with or without a time of day. A date alone is its first instant, and no zone means UTC.
// If the year is last, day and month may come in either order, as long as only one date can be meant.
func Date(text string) (time.Time, error) {
	t, _, err := dateIn(text, time.UTC)
	return inUTC(t, err)
}

// inUTC converts the result of reading a date. It refuses a moment that RFC 3339, in which moments are sent and stored, cannot hold.
func inUTC(t time.Time, err error) (time.Time, error) {
	if t = t.UTC(); err == nil && (t.Year() < 0 || t.Year() > 9999) {
		return time.Time{}, errors.New("in UTC, that date is outside the years 0 to 9999: give a nearer one")
	}
	return t, err
}

// dateIn is [Date] for another zone than UTC. It also reports whether the text has no time of day.
func dateIn(text string, place *time.Location) (_ time.Time, wholeDay bool, _ error) {
	text = strings.TrimSpace(text)
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, false, nil
	}
	spelling := strings.Join(strings.Fields(text), " ") // some systems put a narrow space before PM
	if m := yearLast.FindStringSubmatch(spelling); m != nil {
		first, _ := strconv.Atoi(m[1]) // the pattern admits only numbers
		second, _ := strconv.Atoi(m[2])
		year, month, day := m[3], min(first, second), max(first, second)
		switch {
		case len(year) == 2:
			return time.Time{}, false, fmt.Errorf("the date %.40q is ambiguous, as its year has two digits: write the year in full and first, such as 2027-03-01", text)
		case month >= 1 && day <= 12 && month != day:
			return time.Time{}, false, fmt.Errorf("the date %.40q is ambiguous, as day and month can come in either order: write the year first, such as 2027-03-01", text)
		}
		spelling = fmt.Sprintf("%s-%d-%d%s", year, month, day, m[4])
	}
	for _, date := range dates {
		for _, zone := range zones {
			for _, clock := range clocks {
				if t, err := time.ParseInLocation(date+clock+zone, spelling, place); err == nil {
					return t, clock == "", nil
				}
			}
		}
	}
	return time.Time{}, false, fmt.Errorf("%.40q is not a date: write one such as 2027-03-01 or 2027-03-01T12:00:00Z", text)
}

// Future reads a moment after now, as for --expires: a length of time from now, or a date.
func Future(text string, now time.Time) (time.Time, error) {
	t, _, err := moment(text, now.UTC(), 1)
	if t, err = inUTC(t, err); err == nil && !t.After(now) {
		return time.Time{}, fmt.Errorf("%s has passed: give a later date, or a length of time such as 30d", t.Format(time.RFC3339))
	}
	return t, err
}

// Since reads the start of a period: a length of time before now, or a date. One with no zone is in now's.
func Since(text string, now time.Time) (time.Time, error) {
	t, _, err := moment(text, now, -1)
	return inUTC(t, err)
}

// Until is [Since] for the last instant of a period, so a date alone includes its day.
func Until(text string, now time.Time) (time.Time, error) {
	t, wholeDay, err := moment(text, now, -1)
	if wholeDay {
		t = t.AddDate(0, 0, 1).Add(-time.Nanosecond)
	}
	return inUTC(t, err)
}

// nearDay matches today or yesterday, a time of day, or both.
var nearDay = regexp.MustCompile(`^(?i:(today|yesterday))?\s*(\d\d?:\d\d.*)?$`)

// withDate writes out the date in a text that [nearDay] matches.
func withDate(text string, now time.Time) string {
	m := nearDay.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil || m[0] == "" {
		return text
	}
	if strings.EqualFold(m[1], "yesterday") {
		now = now.AddDate(0, 0, -1)
	}
	return now.Format(time.DateOnly) + " " + m[2]
}

func moment(text string, now time.Time, direction time.Duration) (_ time.Time, wholeDay bool, _ error) {
	if d, err := Duration(text); err == nil {
		return now.Add(direction * d), false, nil
	}
	t, wholeDay, err := dateIn(withDate(text, now), now.Location())
	if err != nil && !yearLast.MatchString(strings.TrimSpace(text)) {
		err = fmt.Errorf("%.40q is neither a length of time nor a date: write one such as 90m, 30d or 2027-03-01", text)
	}
	return t, wholeDay, err
}
