package index

import (
	"fmt"
	"math"

	"freshet/internal/video"
)

// Priors are the rates assumed of a video that nobody has seen. Each video starts with Weight
// imaginary trials at these rates, so that 1 click in 1 exposure does not top a list.
type Priors struct {
	// CTR is clicks per exposure.
	CTR float64 `koanf:"ctr"`
	// LikeRate is likes per play.
	LikeRate float64 `koanf:"like_rate"`
	// Completion is the part of a video's duration that a play lasts.
	Completion float64 `koanf:"completion"`
	// Weight is the number of exposures or plays at which a video's own record counts as much
	// as the prior. 0 turns smoothing off.
	Weight float64 `koanf:"weight"`
}

// DefaultPriors returns low rates, so that a video ranks high only once it has enough events.
func DefaultPriors() Priors {
	return Priors{CTR: 0.05, LikeRate: 0.02, Completion: 0.3, Weight: 100}
}

// Validate reports the first setting that is out of range.
func (p Priors) Validate() error {
	for i, rate := range [...]float64{p.CTR, p.LikeRate, p.Completion} {
		if math.IsNaN(rate) || rate < 0 || rate > 1 {
			return fmt.Errorf("the prior %s is %v; it must be from 0 to 1", video.RateNames[i], rate)
		}
	}
	if math.IsNaN(p.Weight) || math.IsInf(p.Weight, 0) || p.Weight < 0 {
		return fmt.Errorf("the priors' weight is %v; it must be a finite number, 0 or more", p.Weight)
	}
	return nil
}

// Rates returns the smoothed rates of one horizon, in the order of video.RateNames.
// Without a duration, completion stays at its prior.
func (p Priors) Rates(counts []int64, durationMS int64) [len(video.RateNames)]float64 {
	plays := float64(counts[video.Play])
	completion := p.Completion
	if durationMS > 0 {
		completion = p.smooth(p.Completion, float64(counts[video.PlayMS])/float64(durationMS), plays)
	}
	return [...]float64{
		p.smooth(p.CTR, float64(counts[video.Click]), float64(counts[video.Exposure])),
		p.smooth(p.LikeRate, float64(counts[video.Like]), plays),
		completion,
	}
}

// smooth mixes a video's own rate with the prior. It caps the successes at the trials, rather than
// the result at 1, so that one play left looping all night counts as just one complete play.
func (p Priors) smooth(prior, successes, trials float64) float64 {
	if trials <= 0 {
		return prior
	}
	// The conversion forbids a fused multiply-add, so that every processor rounds alike.
	return (min(max(successes, 0), trials) + float64(prior*p.Weight)) / (trials + p.Weight)
}
