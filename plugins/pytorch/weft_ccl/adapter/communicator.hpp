/* A communicator that a backend and its works share, and that any thread may abort or close under them. */
#pragma once

#include "rendezvous.hpp"

#include <memory>

namespace weft {

class Communicator {
  public:
    /* Keeps the handle alive, from before a call is issued until Weft is done with it. */
    class Use {
      public:
        /* Throws if the communicator is closed. */
        Use(std::shared_ptr<Communicator> communicator, bool is_collective);
        ~Use();
        Use(const Use &) = delete;
        Use &operator=(const Use &) = delete;

        weft_comm_t handle() const;

      private:
        std::shared_ptr<Communicator> communicator_;
        bool is_collective_;
    };

    /* Collective. `where` ends the name of a call in a message, as in " in group 3". */
    static std::shared_ptr<Communicator> open(const Meeting &meeting, std::string where);
    Communicator(const Meeting &meeting, std::string where);
    ~Communicator();

    std::string describe(std::string_view call) const;

    /* Why it is broken, as a failure of `call`, or nullptr. */
    std::exception_ptr fault(std::string_view call);
    weft_status_t status();

    void abort();
    void set_timeout(milliseconds timeout);

    /* Lets the collectives finish if `is_patient`, gives all calls a moment, and aborts those that are left.
     */
    void close(bool is_patient);

    /* The program has stopped waiting for a call, so closing will not be patient. */
    void lose_patience();

    static void close_all();
    static void abort_busy();

  private:
    const std::string where_;
    const pid_t process_;
    std::mutex lock_;
    std::condition_variable changed_;
    weft_comm_t handle_; /* NULL once it is closed */
    int uses_ = 0, collectives_ = 0;
    bool is_closing_ = false, has_patience_ = true;
};

} // namespace weft
