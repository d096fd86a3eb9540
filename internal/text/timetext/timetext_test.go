package timetext

import (
	"strings"
	"testing"
	"time"
)

var now = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func TestFuture(t *testing.T) {
	for text, want := range map[string]string{
		"90m":                         "2027-01-01T13:30:00Z",
		"30d":                         "2027-01-31T12:00:00Z",
		"1d12h":                       "2027-01-03T00:00:00Z",
		"1.5d":                        "2027-01-03T00:00:00Z",
		"2w":                          "2027-01-15T12:00:00Z",
		"2027-03-01":                  "2027-03-01T00:00:00Z",
		"2027/3/1 9:30":               "2027-03-01T09:30:00Z",
		"1 March 2027":                "2027-03-01T00:00:00Z",
		"Mar 1, 2027 1:30 PM":         "2027-03-01T13:30:00Z",
		"2027-03-01 12:00 UTC":        "2027-03-01T12:00:00Z",
		"2027-03-01T12:00:00+02:00":   "2027-03-01T10:00:00Z",
		"2027-03-01 12:00:00+02":      "2027-03-01T10:00:00Z",
		"2027-03-01 12:00 PST":        "neither a length of time nor a date",
		"01/03/2027":                  "is ambiguous",
		"01.03.2027 12:00":            "is ambiguous",
		"25.11.31":                    "two digits",
		"25.11.2031":                  "2031-11-25T00:00:00Z",
		"25. 11. 2031":                "2031-11-25T00:00:00Z",
		"25-11-2031 9:30+02:00":       "2031-11-25T07:30:00Z",
		"11/25/2031, 1:30:00\u202fPM": "2031-11-25T13:30:00Z",
		"13/1/2031":                   "2031-01-13T00:00:00Z",
		"05/5/2031":                   "2031-05-05T00:00:00Z",
		"25. November 2031":           "2031-11-25T00:00:00Z",
		"Nov 25 2031 1:30 pm GMT":     "2031-11-25T13:30:00Z",
		"31.11.2031":                  "is not a date",
		"13/13/2031":                  "is not a date",
		"0/5/2031":                    "is not a date",
		"25.11.20311":                 "is not a date",
		"2027-02-30":                  "neither",
		"2026-12-31":                  "has passed",
		"9999-12-31T23:59:59Z":        "9999-12-31T23:59:59Z",
		"9999-12-31T23:59:59-05:00":   "outside the years",
		"0000-01-01 00:00+01":         "outside the years",
		"30":                          "neither",
		"-1h":                         "neither",
		"0s":                          "neither",
		"":                            "neither",
		"999999999d":                  "neither",
	} {
		end, err := Future(text, now)
		got := end.Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestSince(t *testing.T) {
	if got, err := Since("1d", now); err != nil || !got.Equal(now.AddDate(0, 0, -1)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzFuture(f *testing.F) {
	f.Add("1d12h")
	f.Add("2027-03-01 12:00")
	f.Fuzz(func(t *testing.T, text string) {
		if end, err := Future(text, now); err == nil && !end.After(now) {
			t.Errorf("%q gave %v", text, end)
		}
	})
}

// What is read can be stored and printed, and then reads the same. A period never ends before it starts.
func FuzzTimeReadsBack(f *testing.F) {
	for _, seed := range []string{"1.5w2h", "25.11.2031, 3:04 pm +0100", "yesterday 9:30", "2027-03-01T12:00:00.5-07:00", "9999-12-31 23:00-05"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := Duration(text); err == nil && d >= time.Second {
			if again, err := Duration(Short(d)); err != nil || again != d.Truncate(time.Second) {
				t.Fatalf("%q is %v, which reads back as %v, %v", text, d, again, err)
			}
		}
		since, err := Since(text, now)
		if err != nil {
			return
		}
		until, late := Until(text, now)
		if again, err := Date(since.Format(time.RFC3339Nano)); err != nil || !again.Equal(since) || late == nil && until.Before(since) {
			t.Fatalf("%q is from %v until %v, and reads back as %v, %v", text, since, until, again, err)
		}
	})
}

func TestOneDateAsBothEndsIsThatDay(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Skip("this system has no time zones")
	}
	since, _ := Since("2027-03-28", now.In(paris))
	until, _ := Until("2027-03-28", now.In(paris)) // a day of 23 hours
	exact, _ := Until("2027-03-28 12:00", now.In(paris))
	if got := since.Format(time.RFC3339) + " " + until.Format(time.RFC3339Nano) + " " + exact.Format(time.RFC3339); got != "2027-03-27T23:00:00Z 2027-03-28T21:59:59.999999999Z 2027-03-28T10:00:00Z" {
		t.Error(got)
	}
}

func TestTodayYesterdayAndATimeOfDay(t *testing.T) {
	now := time.Date(2027, 3, 1, 9, 30, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"today": "03-01 00:00 to 03-01 23:59", "Yesterday": "02-28 00:00 to 02-28 23:59", "08:17": "03-01 08:17 to 03-01 08:17", "yesterday 3:04 PM": "02-28 15:04 to 02-28 15:04",
	} {
		since, _ := Since(text, now)
		until, err := Until(text, now)
		if got := since.In(now.Location()).Format("01-02 15:04") + " to " + until.In(now.Location()).Format("01-02 15:04"); got != want {
			t.Errorf("%s gives %s, %v; want %s", text, got, err, want)
		}
	}
}
