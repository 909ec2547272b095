package main

func storeRows() []row { return nil }
