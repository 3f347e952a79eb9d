/* A communicator that a backend and its works share, and that any thread may abort or close under them. */
#pragma once

#include "rendezvous.hpp"

#include <memory>
#include <set>

namespace weft {

class Communicator {
  public:
    /* Keeps the handle alive, from before a call is issued until Weft is done with it. */
    class Use {
      public:
        /* Throws if the communicator is closed. While it lasts, the communicator's timeout is at least
         * `timeout`. */
        Use(std::shared_ptr<Communicator> communicator, bool is_collective, milliseconds timeout = {});
        ~Use();
        Use(const Use &) = delete;
        Use &operator=(const Use &) = delete;

        weft_comm_t handle() const;

      private:
        std::shared_ptr<Communicator> communicator_;
        bool is_collective_;
        milliseconds extension_{0};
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

    /* One that is too long is cut between two characters. */
    void set_name(std::string name);

    /* Lets the collectives finish if `is_patient`, gives all calls a moment, and aborts those that are left.
     */
    void close(bool is_patient);

    /* Counts the calls that the program has stopped waiting for. While there are any, closing is not patient.
     */
    void count_abandoned(int change);

    static void close_all();
    static void abort_busy();

  private:
    weft_status_t apply_timeout();

    const std::string where_;
    const pid_t process_;
    std::mutex lock_;
    std::condition_variable changed_;
    weft_comm_t handle_;                     /* NULL once it is closed */
    milliseconds timeout_;                   /* negative for WEFT_TIMEOUT */
    std::multiset<milliseconds> extensions_; /* the longer timeouts of calls under way */
    int uses_ = 0, collectives_ = 0, abandoned_ = 0;
    bool is_closing_ = false;
};

} // namespace weft
