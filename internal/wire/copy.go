package wire

// Resume returns an envelope that takes a message from the middle of its delay on to m.To, where it
// arrives at m.Due.
func Resume(m Message) *Envelope {
	// Only a copy keeps its origin on the way to a queue, and may carry another account's user id.
	return &Envelope{Message: m, Target: Target{Dest: m.To}, Copy: m.To.Queue || m.UserID != ""}
}
