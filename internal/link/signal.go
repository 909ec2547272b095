package link

// Signal wakes whoever waits on c, which holds one signal, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
