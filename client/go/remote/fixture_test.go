package remote_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	. "convene/internal/testkit"
	"convene/remote"
)

// A lease that a test lets run out. It is long enough to be renewed in time on a loaded machine.
const shortTTL = 3 * time.Second

func TestMain(m *testing.M) {
	ctx := context.Background()
	Main(m, map[string]func(){
		"hold everything": func() {
			client := Must(remote.NewClient(remote.Config{TTL: shortTTL}))
			Must(Must(client.OpenWaitGroup(ctx, "group")).Claim(ctx, "victim"))
			Must(Must(client.OpenBarrier(ctx, "step")).Join(ctx, "victim"))
			Must(Must(client.OpenSemaphore(ctx, "gpus")).Acquire(ctx, "victim"))
		},
		"complete a phase": func() {
			client := Must(remote.NewClient(remote.Config{TTL: shortTTL}))
			Must(Must(Must(client.OpenBarrier(ctx, "step")).Join(ctx, "victim")).ArriveAndWait(ctx))
		},
		"run once": func() {
			running := make(chan struct{})
			go Must(remote.NewClient(remote.Config{TTL: shortTTL})).Once(ctx, "migrate", func(context.Context) error {
				close(running)
				select {}
			})
			<-running
		},
	})
}

// A daemon is a real convened, found through $PATH, which serves the test's $CONVENE_DIR.
type daemon struct {
	*exec.Cmd
	tcpAddress string
}

func startDaemon(t *testing.T, arguments ...string) daemon {
	t.Helper()
	path := filepath.Join(os.Getenv("CONVENE_DIR"), ".notify")
	notices := Must(net.ListenPacket("unixgram", path))
	defer os.Remove(path)
	defer notices.Close()
	d := daemon{Cmd: exec.Command("convened", append(arguments, "--dir", os.Getenv("CONVENE_DIR"))...)}
	d.Env = append(os.Environ(), "NOTIFY_SOCKET="+path)
	Start(t, d.Cmd)

	Check(notices.SetDeadline(time.Now().Add(Patience)))
	notice := make([]byte, 4096)
	for !regexp.MustCompile(`READY=1`).Match(notice) {
		_, _, err := notices.ReadFrom(notice)
		Check(err)
	}
	if found := regexp.MustCompile(`X_LISTEN=([\d.:]+)`).FindSubmatch(notice); found != nil {
		d.tcpAddress = string(found[1])
	}
	return d
}

func newClient(t *testing.T, config remote.Config) *remote.Client {
	if config.RetryFor == 0 {
		config.RetryFor = Patience
	}
	client := Must(remote.NewClient(config))
	t.Cleanup(func() { client.Close() })
	return client
}

func setup(t *testing.T) (context.Context, *remote.Client, daemon) {
	ctx := Setup(t)
	return ctx, newClient(t, remote.Config{}), startDaemon(t)
}

func awaitWaiters(t *testing.T, client *remote.Client, name string, count int) {
	t.Helper()
	Eventually(t, func() bool { return Must(client.StatusOf(context.Background(), name)).Waiters == count })
}

// A link passes connections on to the daemon, and can lose its answers.
type link struct {
	address string
	deaf    atomic.Bool
	latest  atomic.Pointer[net.UnixConn]
}

func newLink(t *testing.T) *link {
	directory := os.Getenv("CONVENE_DIR")
	l := &link{address: filepath.Join(directory, ".link.sock")}
	listener := Must(net.Listen("unix", l.address))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.latest.Store(near.(*net.UnixConn))
			go l.relay(near, filepath.Join(directory, ".convened.sock"))
		}
	}()
	return l
}

func (l *link) relay(near net.Conn, socket string) {
	defer near.Close()
	far, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		io.Copy(far, near)
	}()
	buffer := make([]byte, 1<<16)
	for size, err := far.Read(buffer); err == nil; size, err = far.Read(buffer) {
		if !l.deaf.Load() {
			near.Write(buffer[:size])
		}
	}
}

// cut breaks the connection. The next one hears again.
func (l *link) cut() {
	l.latest.Load().Close()
	l.deaf.Store(false)
}

// makeCertificates returns the files of a certificate for 127.0.0.1, its key and its new authority.
func makeCertificates(t *testing.T) (certificate, key, authority string) {
	directory := t.TempDir()
	issue := func(name string, more ...string) {
		command := exec.Command("openssl", append([]string{
			"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
			"-subj", "/CN=" + name, "-out", name + ".pem", "-keyout", name + ".key",
		}, more...)...)
		command.Dir = directory
		Check(command.Run())
	}
	issue("ca")
	issue("member", "-CA", "ca.pem", "-CAkey", "ca.key",
		"-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1")
	return directory + "/member.pem", directory + "/member.key", directory + "/ca.pem"
}
