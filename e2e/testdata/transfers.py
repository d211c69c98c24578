"""Prints the time that SimGrid gives one transfer of 1 MiB, for each pair of a platform's hosts."""
import sys

from simgrid import Actor, Comm, Engine

engine = Engine(sys.argv[:1])
engine.load_platform(sys.argv[1])


def transfers():
    for sender in engine.all_hosts:
        for receiver in engine.all_hosts:
            if sender.name != receiver.name:
                began = Engine.clock
                Comm.sendto(sender, receiver, 1 << 20)
                print(sender.name, receiver.name, Engine.clock - began)


Actor.create("transfers", engine.all_hosts[0], transfers)
engine.run()
