// Sends typed messages to "in" with go-amqp, then prints the Go types and values of what comes from "out".
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/Azure/go-amqp"
)

var id = amqp.UUID{0xf8, 0x1d, 0x4f, 0xae, 0x7d, 0xec, 0x11, 0xd0, 0xa7, 0x65, 0x00, 0xa0, 0xc9, 0x1e, 0x6b, 0xf6}

var values = map[string]any{
	"boolean":   true,
	"ubyte":     uint8(math.MaxUint8),
	"ushort":    uint16(math.MaxUint16),
	"uint":      uint32(math.MaxUint32),
	"ulong":     uint64(math.MaxUint64),
	"byte":      int8(math.MinInt8),
	"short":     int16(math.MinInt16),
	"int":       int32(math.MinInt32),
	"long":      int64(math.MinInt64),
	"float":     float32(1.5),
	"double":    float64(10),
	"timestamp": time.UnixMilli(1311704463521),
	"uuid":      id,
	"binary":    []byte{0, 255},
	"string":    "héllo 😀",
	"symbol":    amqp.Symbol("a:b"),
	"list":      []any{int32(1), "two"},
	"map":       map[string]any{"n": int16(1)},
	"array":     []int32{1, 2},
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func describe(value any) string {
	if moment, ok := value.(time.Time); ok {
		value = moment.UTC()
	}
	return fmt.Sprintf("%T %v", value, value)
}

func main() {
	ctx := context.Background()
	connection := must(amqp.Dial(ctx, os.Args[1], &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("guest", "guest")}))
	session := must(connection.NewSession(ctx, nil))

	sender := must(session.NewSender(ctx, "in", nil))
	for subject, value := range values {
		check(sender.Send(ctx, &amqp.Message{
			Properties:            &amqp.MessageProperties{Subject: &subject, MessageID: id},
			ApplicationProperties: map[string]any{"n": int16(7)},
			Value:                 value,
		}, nil))
	}
	check(sender.Close(ctx))

	receiver := must(session.NewReceiver(ctx, "out", nil))
	for range values {
		message := must(receiver.Receive(ctx, nil))
		fmt.Printf("%s\t%s\t%s\t%s\n", *message.Properties.Subject, describe(message.Value),
			describe(message.Properties.MessageID), describe(message.ApplicationProperties["n"]))
		check(receiver.AcceptMessage(ctx, message))
	}
	check(receiver.Close(ctx))
	check(session.Close(ctx))
	check(connection.Close())
}
